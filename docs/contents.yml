# The site's pages, in order. Paths start at the repository's root.
root: README
subtrees:
  - caption: Start here
    entries:
      - file: docs/installing
      - file: docs/replication
      - file: docs/tutorial
      - file: docs/decisions
  - caption: Guides
    entries:
      - file: docs/own-problem
      - file: docs/simulating
      - file: docs/own-rule
      - file: docs/beyond-tables
      - file: docs/own-recorder
      - file: docs/limits
      - file: docs/rules
      - file: docs/exploration
      - file: docs/average-reward
      - file: docs/comparing
      - file: docs/choosing
      - file: docs/long-runs
      - file: docs/gpu
      - file: docs/command-line
  - caption: Theory and evidence
    entries:
      - file: docs/theory
      - file: docs/exact-moments
      - file: docs/bias-prediction
      - file: docs/evidence
      - file: docs/decisions-method
      - file: docs/performance
  - caption: Notebooks
    entries:
      - file: notebooks/quickstart
      - file: notebooks/bias_and_extrapolation
      - file: notebooks/central_limit_theorems
      - file: notebooks/own_rule
      - file: notebooks/a_papers_study
      - file: notebooks/own_problem
      - file: notebooks/own_process
      - file: notebooks/own_environment
      - file: notebooks/log_to_decision
  - caption: Reference
    entries:
      - file: docs/reference
      - file: docs/terms
      - file: docs/formats
      - file: CHANGELOG
  - caption: Development
    entries:
      - file: CONTRIBUTING
      - file: docs/architecture
