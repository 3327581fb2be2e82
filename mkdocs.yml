site_name: mdp-sr
use_directory_urls: false  # So that the pages can be opened as files.
exclude_docs: |
  hooks.py
  __pycache__/
hooks: [docs/hooks.py]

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
