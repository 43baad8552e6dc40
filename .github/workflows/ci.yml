name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  # Debian 12 is where Orthic is developed. The make targets install all else that they need.
  linux:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    container:
      image: debian:12
      options: --init --shm-size 2g # MPI and PyTorch pass messages through /dev/shm
    timeout-minutes: 90
    env:
      PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu # spares the CUDA libraries
    steps:
      - run: apt-get update && apt-get install -y --no-install-recommends ca-certificates git make
      - uses: actions/checkout@v5
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: make test
      - if: ${{ !cancelled() && runner.arch == 'X64' }}
        run: make lint

  macos:
    runs-on: macos-15
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install the libraries
        run: |
          brew install libyaml jansson pcre2 utf8proc libarchive libcsv pkgconf cmocka simde open-mpi
          {
            echo "CPATH=$(brew --prefix)/include"
            echo "LIBRARY_PATH=$(brew --prefix)/lib"
            echo "PKG_CONFIG_PATH=$(brew --prefix libarchive)/lib/pkgconfig"
          } >>"$GITHUB_ENV"
      - run: make test

  wheel:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - name: Build it on Debian 12
        run: >
          docker run --rm --volume "$PWD:/orthic" --workdir /orthic debian:12
          sh -c 'apt-get update && apt-get install -y make && make wheel'
      - name: Train with it where there is no compiler
        run: >
          docker run --rm --volume "$PWD:/orthic:ro" python:3.10-slim
          sh -c 'pip install --no-index /orthic/dist/*.whl &&
          orthic train --data /orthic/src --out /tmp/run --num_iterations 20'
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ runner.arch }}
          path: dist/*.whl
          if-no-files-found: error
