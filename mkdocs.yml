site_name: gumption
site_description: Deep reinforcement learning on JAX
use_directory_urls: false # so that site/index.html opens without a server
hooks: [docs/hooks.py]
exclude_docs: |
  hooks.py
  __pycache__/
not_in_nav: /source/
watch: [src, examples, CHANGELOG.md]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # web fonts would come from an outside host
  features: [content.code.copy, navigation.footer, navigation.indexes, navigation.tabs]

markdown_extensions:
  - pymdownx.arithmatex: { generic: true }
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3
      # The same anchors as GitHub makes.
      slugify: !!python/object/apply:pymdownx.slugs.slugify { kwds: { case: lower } }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            filters:
              - "!^_"
              - "!^(supplied|load_policy|make_policy|runner|run_config|from_json)$" # for gumption's use
              - "!^(setup|inputs|loop|folder|origin|count_rivals)$"
            heading_level: 3
            line_length: 72
            members_order: source
            separate_signature: true
            show_if_no_docstring: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            docstring_options: { warn_missing_types: false }

nav:
  - Start:
      - index.md
      - usage.md
      - environments.md
      - baseline.md
      - defaults.md
      - From SB3 or CleanRL: from-sb3.md
      - applications.md
  - Problems:
      - images.md
      - few-trials.md
      - many-tasks.md
      - safety.md
      - feedback.md
      - logs.md
      - estimates.md
      - exact.md
      - bandits.md
      - games.md
      - language.md
      - features.md
  - Experiments:
      - evaluation.md
      - results.md
      - tuning.md
      - scaling.md
      - export.md
      - embedding.md
      - guarantees.md
  - Extending:
      - guides/loop.md
      - guides/network.md
      - guides/algorithm.md
      - guides/feature.md
      - architecture.md
  - Algorithms:
      - algorithms/README.md
      - Policy gradient:
          - PPO: algorithms/ppo.md
          - A2C: algorithms/a2c.md
          - algorithms/reinforce.md
      - Value-based:
          - DQN: algorithms/dqn.md
          - PQN: algorithms/pqn.md
      - Off-policy actor-critic:
          - SAC: algorithms/sac.md
          - TD3: algorithms/td3.md
          - algorithms/xqc.md
          - algorithms/simba.md
      - Policy search:
          - algorithms/es.md
          - algorithms/cem.md
          - algorithms/annealing.md
      - algorithms/tabular.md
      - algorithms/bandits.md
      - algorithms/models.md
      - algorithms/offline.md
      - algorithms/meta.md
      - algorithms/hac.md
      - algorithms/alphazero.md
      - algorithms/language.md
  - API reference:
      - reference/functions.md
      - reference/classes.md
      - reference/lm.md
      - reference/toolkit.md
  - Benchmarks: benchmarks.md
  - Changelog: changelog.md
