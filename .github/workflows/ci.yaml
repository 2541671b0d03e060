name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
      - name: Trust Debian, from which the real test bed makes its guests
        run: sudo apt-get update && sudo apt-get install --yes debian-archive-keyring
      - run: .ci/run
