# This workflow has not run on GitHub. It calls the make targets, which hold all the logic.
name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-latest, python: "3.11", make: lint test-all docs }
          - { os: ubuntu-latest, python: "3.12", make: test-core NVRTC=12 }
          - { os: ubuntu-latest, python: "3.12", make: test-cuda }
          - { os: ubuntu-latest, python: "3.11", make: test-floors }
          - { os: ubuntu-latest, python: "3.12", make: test-clang }
          - { os: ubuntu-24.04-arm, python: "3.12", make: test-core }
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: make ${{ matrix.make }}

  wheels:
    if: github.ref_type == 'tag' || github.event_name == 'workflow_dispatch'
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm, macos-latest]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - run: pipx run cibuildwheel --output-dir dist
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.os }}
          path: dist/*.whl
