"""From an experiment to objects: serving, the policy, the run folder and the Ray-free agent."""
