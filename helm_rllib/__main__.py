from helm_rllib.cli.app import main

main()
