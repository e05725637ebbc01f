name: CPU

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  newcomer:
    name: start.py test (${{ matrix.os }}, Python ${{ matrix.python }})
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.11", "3.13"]
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
          cache: pip
      - run: python start.py test

  installed:
    name: from ${{ matrix.route }} (${{ matrix.os }}, Python ${{ matrix.python }})
    runs-on: ${{ matrix.os }}
    timeout-minutes: 20
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.11", "3.13"]
        route: [wheel, git]
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
          fetch-depth: 0
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
          cache: pip
      - if: matrix.route == 'wheel'
        run: |
          python -m pip wheel --no-deps --wheel-dir dist .
          python -m pip install dist/kitlib-*.whl
      - if: matrix.route == 'git'
        run: |
          url=$(python -c "import pathlib; print(pathlib.Path.cwd().as_uri())")
          python -m pip install "git+$url@$GITHUB_SHA"
      - name: Use it in another folder
        working-directory: ${{ runner.temp }}
        run: |
          kitlib doctor
          kitlib lab lessons --no-launch
          jupyter execute lessons/03-convolution.ipynb

  everything:
    name: .ci/run
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: .ci/run, as root for the accounts and disks that the install tests make
        run: sudo --preserve-env env "PATH=$PATH" bash .ci/run
