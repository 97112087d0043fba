site_name: seqlm
site_dir: build/site
strict: true
use_directory_urls: false # so that the pages also open from a folder
hooks: [tools/manual.py]
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections, search.highlight]
validation:
  anchors: warn
  absolute_links: warn
  omitted_files: warn
  unrecognized_links: warn
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - tables
  - toc:
      permalink: true
      slugify: !!python/object/apply:pymdownx.slugs.slugify { kwds: { case: lower } } # as GitHub does
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_options: { warnings: false }
            docstring_section_style: list
            extensions: [tools/manual.py:ReadableDocstrings]
            filters:
              - "!^_(?!_call__$)"
              # What seqlm's own parts call on each other
              - "!^(route|checked_\\w+|layers|backward_outputs|setup|fused|require_causal|attends)$"
              - "!^(declare_\\w+|all_slots|hyperparameters_at)$"
            heading_level: 2
            line_length: 80
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_full_path: false
            show_root_heading: true
            show_source: false
