# What must hold before a merge, apart from the images. Require both jobs in the branch's protection.
name: Checks

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: checks-${{ github.event.pull_request.number || github.run_id }}
  cancel-in-progress: true

jobs:
  developer-config:
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - id: setup
        name: Install dlc
        run: scripts/setup.sh python && echo "$PWD/.venv/bin" >> "$GITHUB_PATH"
      - id: check
        name: The developer config is at its defaults
        run: dlc dev --check

  toolkit:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
      - name: Every check but the image suites, which the Images workflow runs
        run: make setup lint unit server-tests flows
