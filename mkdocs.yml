site_name: vidprep
site_dir: build/docs
use_directory_urls: false # so that the site can be read from disk
strict: true
validation:
  nav: {omitted_files: warn}
  links: {anchors: warn, absolute_links: warn, unrecognized_links: warn}
hooks: [scripts/reference/pages.py]
watch: [README.md, vidprep]

nav:
  - Home: index.md
  - Tutorials:
      - tutorials/classification.md
      - tutorials/video-language.md
      - tutorials/generation.md
      - tutorials/lerobot.md
      - tutorials/object-storage.md
  - Guides:
      - how-it-works.md
      - datasets.md
      - commands.md
      - encoding.md
      - reading.md
      - training.md
      - benchmarks.md
  - Reference:
      - api.md
      - cli.md
      - profiles.md
      - tables.md
  - Internals:
      - formats.md
      - index-format.md
      - shard-format.md
      - architecture.md

theme:
  name: material
  font: false # the theme would fetch them from Google
  features: [content.code.copy, navigation.footer, navigation.sections, toc.follow]
extra_css: [site.css]

markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}} # GitHub's anchors

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [scripts/reference/members.py]
            docstring_section_style: list
            filters: ["!^_", "^__(getitem|iter|len)__$"]
            group_by_category: false
            line_length: 88
            separate_signature: true
            show_if_no_docstring: true
            show_labels: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            show_symbol_type_heading: true
