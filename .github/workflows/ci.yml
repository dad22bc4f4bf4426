name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    # The tests install Debian's packages, and need root for their namespaces, mounts and machines.
    container:
      image: rust:bookworm
      options: --privileged --cgroupns=host --volume /dev:/dev
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
          micromamba-binary-path: /usr/local/bin/micromamba
      - run: rustup component add clippy rustfmt
      - run: .ci/run
