site_name: sdv-bitshift
theme: readthedocs
strict: true
validation:
  anchors: warn
  omitted_files: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 2
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            merge_init_into_class: true
            inherited_members: true
            filters: ["!^_"]
            docstring_options: {warn_missing_types: false}
nav:
  - index.md
  - columns.md
  - trbd.md
  - related.md
  - sgn.md
  - encoder.md
  - evaluation.md
  - pitfalls.md
  - privacy.md
  - scale.md
  - benchmarks.md
  - papers.md
  - methods.md
  - api.md
  - architecture.md
