# The batch's smallest machine. It stays red until `dlc dev -r`, which keeps a changed config from being merged.
version: 0.2

env:
  shell: bash

phases:
  install:
    runtime-versions:
      python: "3.12"
    commands:
      - scripts/setup.sh python && export PATH=$PWD/.venv/bin:$PATH
  build:
    commands:
      - dlc ci stop-superseded
      - dlc dev --check
