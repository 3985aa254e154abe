name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  REPOSITORY: ${{ github.server_url }}/${{ github.repository }}

jobs:
  build:
    strategy:
      matrix:
        include:
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu }
          - { runner: macos-15, target: aarch64-apple-darwin }
          - { runner: macos-15, target: x86_64-apple-darwin }
          - { runner: windows-2025, target: x86_64-pc-windows-msvc }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: rustup toolchain install 1.95 --profile minimal --target "$TARGET" && rustup default 1.95
      - name: The tag must name the version
        run: grep -qF "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - run: pip install --requirement scripts/release-tools.txt
      - run: cargo install --locked --debug cargo-dist@0.34.0
      - run: scripts/release "$REPOSITORY" "$TARGET"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          if-no-files-found: error
          path: |
            target/release-files/*${{ matrix.target }}*
            target/release-files/*.whl

  publish:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v5
        with:
          path: target/release-files
          merge-multiple: true
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: cargo install --locked --debug cargo-dist@0.34.0
      - run: scripts/release "$REPOSITORY" none && rm target/release-files/*-dist-manifest.json
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - name: Build the relay's image for both architectures
        run: |
          docker buildx build --platform linux/amd64,linux/arm64 --file deploy/prebuilt.Dockerfile \
            --output "type=oci,dest=$RUNNER_TEMP/hive-relay-image.tar" target/release-files
      - name: Push it, if the repository names a place
        if: vars.IMAGE != ''
        env:
          IMAGE: ${{ vars.IMAGE }}
          REGISTRY_USER: ${{ vars.REGISTRY_USER }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          docker login "${IMAGE%%/*}" --username "$REGISTRY_USER" --password-stdin <<<"$REGISTRY_PASSWORD"
          docker buildx build --platform linux/amd64,linux/arm64 --file deploy/prebuilt.Dockerfile \
            --tag "$IMAGE:${GITHUB_REF_NAME#v}" --push target/release-files
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --draft target/release-files/* "$RUNNER_TEMP/hive-relay-image.tar"
