name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  make:
    name: make ${{ matrix.targets }}
    runs-on: ubuntu-latest
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        targets: [lint test test-all docs, test-triton, test-py312 test-peers test-install]
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          # The last version is the default.
          python-version: |
            3.12
            3.13
            3.15
          cache: pip
      - run: make ${{ matrix.targets }}
