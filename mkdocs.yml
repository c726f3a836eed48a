site_name: eventsim
site_description: Exact and clocked simulation of spiking networks
use_directory_urls: false  # so that the site also opens from disk
theme:
  name: readthedocs
  highlightjs: false  # it would be fetched from another host
  navigation_depth: 3

nav:
  - index.md
  - getting-started.md
  - Networks:
      - model.md
      - equations.md
      - plasticity.md
      - learning.md
      - switching.md
      - pynn.md
  - Data:
      - data-formats.md
      - tables-and-arrays.md
      - pictures.md
      - large-jobs.md
  - Steps and chips:
      - comparing.md
      - retraining.md
      - nir.md
      - chips.md
  - Look-up:
      - reference.md
      - performance.md
      - file-format.md
      - exactness.md
      - architecture.md

exclude_docs: |
  *.py
  __pycache__/
not_in_nav: |
  /repository/
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

hooks:
  - docs/repository_links.py
markdown_extensions:
  - pymdownx.superfences
  - toc:
      permalink: true
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: google
            docstring_section_style: list
            docstring_options:
              returns_multiple_items: false
              returns_named_value: false
            extensions: [docs/doctest_sections.py]
            filters:  # leave out what only the backends and the classifiers call
              - "!^_"
              - "!^(facts|response|naming|pieces_of|stored_scores|state|from_state|readout_for|check_labels)$"
              - "!^(check_size|counts_each_neuron|to_neurons|needs_spikes|shared_rows|reached|is_recurrent|plastic|plastic_weights|with_plastic_weights)$"
              - "!^(numbers|arrays|reset_kind|leak_rate|current_rate|current_gain|jump_gain)$"
            heading_level: 3
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false
