# Builds the wheels and the binaries. A tag such as v0.2.0 also gets a draft release that holds them.
# Nothing is published to a package registry.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-22.04, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-22.04-arm, target: aarch64-unknown-linux-gnu }
          - { runner: macos-15-intel, target: x86_64-apple-darwin }
          - { runner: macos-15, target: aarch64-apple-darwin }
          - { runner: windows-2025, target: x86_64-pc-windows-msvc }
    runs-on: ${{ matrix.runner }}
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      # The wheel serves this version and every later one.
      - uses: actions/setup-python@v5
        with:
          python-version: "3.10"

      - name: Build the binary, and run it
        run: |
          rustup toolchain install stable --profile minimal
          cargo +stable install --locked --path . --root built
          built/bin/cachereplay report --demo
          mkdir packages
          cp LICENSE-APACHE LICENSE-MIT README.md built/bin
          tar -czf "packages/cachereplay-$TARGET.tar.gz" -C built/bin .

      # On Linux this builds in a container with an old C library, so it shares no files with the above.
      - name: Build the wheel
        uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          manylinux: "2_28"
          args: --release --out packages --target-dir target/wheel

      - name: Install the wheel, and run it
        run: |
          python -m pip install --no-index --find-links packages cachereplay
          cachereplay report --demo
          python -c 'import cachereplay; assert len(cachereplay.read(demo="support-bot").ledger())'

      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: packages
          if-no-files-found: error

  release:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: packages
          merge-multiple: true
      - name: Draft the release
        working-directory: packages
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum -- * > ../SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes ./* ../SHA256SUMS
