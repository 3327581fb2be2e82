site_name: mdp-sr
use_directory_urls: false  # So that the pages can be opened as files.
exclude_docs: |
  hooks.py
  __pycache__/
hooks: [docs/hooks.py]

nav:
  - Home: index.md
  - Tutorials:
      - tutorials/own-system.md
      - tutorials/exact-rule.md
      - tutorials/service-level.md
      - tutorials/simulator.md
  - Guides:
      - guides/models.md
      - guides/forms.md
      - guides/queues.md
      - guides/solving.md
      - guides/designs.md
      - guides/searching.md
      - guides/scikit-learn.md
      - guides/gymnasium.md
      - guides/evaluating.md
      - guides/analysis.md
      - guides/logs.md
      - guides/deploying.md
      - guides/long-runs.md
  - Reference:
      - reference/commands.md
      - reference/python.md
      - reference/models.md
      - reference/formulas.md
      - reference/files.md
      - reference/exports.md
      - reference/limits.md
      - CHANGELOG.md
  - Background:
      - background/results.md
      - background/papers.md
      - background/solving.md
      - background/searching.md
      - background/architecture.md
  - glossary.md
not_in_nav: experiments/

theme:
  name: mkdocs
  navigation_depth: 3
  highlightjs: false  # It would come from the network. Pygments colours the code instead.

validation:
  anchors: warn
  unrecognized_links: warn

markdown_extensions:
  - pymdownx.highlight: {noclasses: true}
  - pymdownx.superfences
  - toc: {toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: {warn_unknown_params: false}  # It misreads a NamedTuple. The tests check them.
            heading_level: 3
            members: false
            merge_init_into_class: true
            separate_signature: true
            show_root_heading: true
            show_root_full_path: false
            show_bases: false
            show_labels: false
            show_source: false
