site_name: twtl and appo
site_description: Teach an agent a task with deadlines.
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: readthedocs
  highlightjs: false
extra_css: [tables.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - pymdownx.snippets: { check_paths: true }
  - toc: { permalink: true }

hooks: [scripts/site_pages.py]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [packages/twtl/src, packages/appo/src, packages/soccer_predictor/src]
          options:
            show_root_heading: true
            show_source: false
            show_bases: false
            inherited_members: true
            show_signature_annotations: true
            separate_signature: true
            merge_init_into_class: true
            members_order: source
            filters: ["!^_", "^__call__$"]
            docstring_options: { warn_missing_types: false, warn_unknown_params: false }

nav:
  - Overview: index.md
  - install.md
  - Tutorial: tutorial.md
  - Tutorial with demonstrations: tutorial-demonstrations.md
  - patterns.md
  - Train:
      - environments.md
      - demonstrations.md
      - runs.md
      - examining.md
      - wrappers.md
      - simulators.md
      - scaling.md
  - Monitor and plan:
      - check.md
      - logs.md
      - monitoring.md
      - explanations.md
      - deadlines.md
      - gradients.md
      - automata.md
      - planning.md
      - from-pytwtl.md
  - Soccer:
      - soccer.md
      - soccer-tracking.md
  - Reference:
      - task-files.md
      - semantics.md
      - method.md
      - api/twtl.md
      - api/appo.md
      - api/soccer_predictor.md
  - Results:
      - results.md
      - soccer-results.md
      - monitor-speed.md
      - timings.md
  - Project:
      - contributing.md
      - Changelog: changelog.md
      - credits.md
