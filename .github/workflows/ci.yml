# Tests every change. A tag such as v0.1.0 also gets a draft release, with its archives.
name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.100"

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        id: python
        with:
          python-version-file: .python-version
      - uses: actions/setup-java@v5
        with:
          distribution: temurin
          java-version: "25"
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      - uses: Swatinem/rust-cache@v2
      - uses: actions/cache@v4
        with:
          path: ~/.cache/frazil-test
          # Virtual environments link to one exact Python.
          key: tools-${{ steps.python.outputs.python-version }}-${{ hashFiles('tests/services/**') }}
      # The runner's image has it. Ubuntu's own package only installs a snap.
      - name: Check that the browser test has Chromium
        run: chromium --version
      - run: .ci/run

  cli:
    if: github.event_name != 'pull_request'
    strategy:
      matrix:
        include:
          # The oldest Ubuntu, for the oldest glibc.
          - { runner: ubuntu-22.04, platform: linux-x86_64 }
          - { runner: ubuntu-22.04-arm, platform: linux-arm64 }
          - { runner: macos-15, platform: macos-arm64 }
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      # The vendored OpenSSL needs perl and make, which every runner has.
      - run: cargo build --release --locked --package frazil
        env:
          CARGO_PROFILE_RELEASE_STRIP: symbols
      - run: tar -czf frazil-${{ matrix.platform }}.tar.gz LICENSE -C target/release frazil
      - uses: actions/upload-artifact@v4
        with:
          name: cli-${{ matrix.platform }}
          path: frazil-*.tar.gz

  functions:
    if: github.event_name != 'pull_request'
    strategy:
      matrix:
        include:
          - { architecture: arm64, target: aarch64-unknown-linux-gnu }
          - { architecture: x86_64, target: x86_64-unknown-linux-gnu }
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - run: pip install "$(grep '^cargo-lambda==' tests/services/deployment/requirements.txt)"
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --target ${{ matrix.target }}
      - run: cargo lambda build --release --locked --target ${{ matrix.target }} --output-format zip --package frazil-functions
      # Built apart, so that the features that DataFusion turns on in shared crates stay out of the others.
      - run: cargo lambda build --release --locked --target ${{ matrix.target }} --output-format zip --package frazil-ingest-sql
      - name: Check that the ingest zip is under 15 MB
        run: test "$(stat --format %s target/lambda/frazil-ingest/bootstrap.zip)" -lt 15000000
      - name: Check that the SQL zip is under Lambda's 50 MB for a direct upload
        run: test "$(stat --format %s target/lambda/frazil-ingest-sql/bootstrap.zip)" -lt 50000000
      # Unpacked, this is the Terraform module's lambda_dir.
      - run: tar -czf frazil-functions-${{ matrix.architecture }}.tar.gz LICENSE -C target/lambda frazil-{ingest,ingest-sql,commit,compact}/bootstrap.zip
      - uses: actions/upload-artifact@v4
        with:
          name: functions-${{ matrix.architecture }}
          path: frazil-*.tar.gz

  release:
    if: github.ref_type == 'tag'
    needs: [test, cli, functions]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          merge-multiple: true
      - run: sha256sum frazil-*.tar.gz >SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes frazil-*.tar.gz SHA256SUMS
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
