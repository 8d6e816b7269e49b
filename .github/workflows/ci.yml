name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    # The tests boot Debian's kernels, and take arm64 libraries from the same mirror. They load BPF programs as root.
    container:
      image: rust:1.94-bookworm
      options: --privileged --init
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: rustup component add clippy rustfmt
      - run: .ci/run

  gate:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - run: scripts/setup check
      - uses: ./
        with:
          build: clang -O2 -g -target bpf -I/usr/include/x86_64-linux-gnu -c examples/pipeline.c
          objects: pipeline.o
