# Builds, tests, scans and publishes the images that a change touches. docs/ci-services.md lists the variables.
# dlc reads the event's file itself: no description and no input is ever pasted into a command.
name: Images

on:
  pull_request:
    # The plan job is the path filter here: one at this level would leave a required check waiting for ever.
    types: [opened, synchronize, reopened, edited]
  push:
    branches: [main]
    paths-ignore: ["docs/**", "**.md"]
  schedule:
    - cron: "23 3 * * *"
  workflow_dispatch:
    inputs:
      commit:
        description: A commit of this repository, in place of the branch's newest
      buildspecs:
        description: Buildspecs, with spaces between them. By default, all
      llama_ref:
        description: A llama.cpp tag, branch or commit, in place of the pinned one
      slow_tests:
        description: Run the slow tests too
        type: boolean
        default: false

permissions:
  contents: read

# Only a pull request's runs supersede each other. A push builds only its own changes, so none may be dropped.
concurrency:
  group: images-${{ github.event.pull_request.number || github.run_id }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

jobs:
  plan:
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    outputs:
      plan: ${{ steps.plan.outputs.plan }}
    steps:
      - uses: actions/checkout@v5
        with:
          ref: ${{ inputs.commit }}
          fetch-depth: 0
          persist-credentials: false
      - id: setup
        name: Install dlc
        run: scripts/setup.sh python && echo "$PWD/.venv/bin" >> "$GITHUB_PATH"
      - id: plan
        name: Choose the images
        run: |
          plan=$(dlc ci plan --json)
          echo "$plan"
          echo "plan=${plan//$'\n'/}" >> "$GITHUB_OUTPUT"

  image:
    name: ${{ matrix.job.name }}
    needs: plan
    if: fromJSON(needs.plan.outputs.plan).jobs[0]
    strategy:
      fail-fast: false
      matrix:
        job: ${{ fromJSON(needs.plan.outputs.plan).jobs }}
    runs-on: >-
      ${{ matrix.job.machine == 'gpu' && vars.DLC_GPU_RUNNER
       || matrix.job.machine == 'arm64' && (vars.DLC_ARM_RUNNER || 'ubuntu-24.04-arm')
       || 'ubuntu-24.04' }}
    timeout-minutes: 360
    permissions:
      contents: read
      id-token: write
    env:
      # A fork's run gets no credentials, so it builds and tests only.
      TRUSTED: ${{ !github.event.pull_request || github.event.pull_request.head.repo.full_name == github.repository }}
    steps:
      - uses: actions/checkout@v5
        with:
          ref: ${{ inputs.commit }}
          fetch-depth: 0
          persist-credentials: false
      - id: setup
        name: Install dlc and what it builds with
        run: scripts/setup.sh image && echo "$PWD/.venv/bin" >> "$GITHUB_PATH"
      - name: Install the scanner
        id: grype
        uses: anchore/scan-action/download-grype@v6
      - name: Sign in to AWS
        if: env.TRUSTED == 'true' && vars.DLC_AWS_ROLE
        uses: aws-actions/configure-aws-credentials@v5
        with:
          role-to-assume: ${{ vars.DLC_AWS_ROLE }}
          aws-region: ${{ vars.DLC_AWS_REGION }}
          role-duration-seconds: 21600
      - name: Sign in to the registry
        if: env.TRUSTED == 'true' && vars.DLC_REGISTRY_USER
        uses: docker/login-action@v3
        with:
          registry: ${{ vars.DLC_REGISTRY }}
          username: ${{ vars.DLC_REGISTRY_USER }}
          password: ${{ secrets.DLC_REGISTRY_PASSWORD }}
      - id: run
        name: Build, test, scan and publish
        env:
          JOB: ${{ matrix.job.name }}
          GRYPE: ${{ steps.grype.outputs.cmd }}
          DLC_REGISTRY: ${{ vars.DLC_REGISTRY }}
          DLC_COMPILER_CACHE: ${{ vars.DLC_COMPILER_CACHE }}
          DLC_BUILDER: ${{ vars.DLC_BUILDER }}
          DLC_TEST_AWS_ACCOUNT: ${{ env.TRUSTED == 'true' && vars.DLC_TEST_AWS_ACCOUNT || '' }}
        run: |
          options=(--only "$JOB" --require-scan --compiler-cache "$DLC_COMPILER_CACHE" --builder "$DLC_BUILDER")
          if [[ $TRUSTED == true ]]; then options+=(--registry "$DLC_REGISTRY"); fi
          PATH=${GRYPE%/*}:$PATH dlc ci run "${options[@]}"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: reports-${{ matrix.job.slug }}
          path: reports/

  # The one check to require: the matrix's own names change from run to run.
  images:
    needs: [plan, image]
    if: always()
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    steps:
      - id: verdict
        name: Every chosen image passed
        env:
          PLAN: ${{ needs.plan.result }}
          IMAGE: ${{ needs.image.result }}
        run: '[[ $PLAN == success && ($IMAGE == success || $IMAGE == skipped) ]]'
