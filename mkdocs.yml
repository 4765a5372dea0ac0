site_name: helm_rllib
use_directory_urls: false
exclude_docs: |
  *.py
  __pycache__/
theme:
  font: false
  features: [navigation.sections, content.code.copy]
plugins: [search]
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - Start:
      - Concepts: index.md
      - Tutorial: tutorial.md
  - Guides:
      - Your own env: your-env.md
      - Choosing a memory and a bonus: choosing.md
      - Experiments: experiments.md
      - Reports and the inspector: analysis.md
      - Extending: extending.md
      - Sweeps and clusters: cluster.md
      - Deployment: deployment.md
  - Methods:
      - Memory: memory.md
      - Exploration: exploration.md
      - Goals in words: goals.md
      - Algorithms: algorithms.md
      - Frozen models: models.md
      - Playroom and City: environments.md
  - Reference:
      - Every key: keys.md
      - Command line and Python: commands.md
      - The run folder: run-folder.md
  - Evidence:
      - Results: results.md
      - Performance: performance.md
      - Reproducing the papers: papers.md
  - Architecture: architecture.md
