# Builds a draft release from a version tag. Nothing is published to a package registry.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  tag:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - name: Check that the tag is the version in Cargo.toml
        run: grep -Fx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml

  build:
    needs: tag
    strategy:
      matrix:
        # Each is built on its own kind of machine, so that it can be started there.
        include:
          - { os: ubuntu-24.04, target: x86_64-unknown-linux-gnu, platform: linux-x64 }
          - { os: ubuntu-24.04, target: x86_64-unknown-linux-musl, platform: linux-x64-musl, libc: musllinux_1_2 }
          - { os: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu, platform: linux-arm64 }
          - { os: macos-15-intel, target: x86_64-apple-darwin, platform: darwin-x64 }
          - { os: macos-latest, target: aarch64-apple-darwin, platform: darwin-arm64 }
          - { os: windows-latest, target: x86_64-pc-windows-msvc, platform: win32-x64 }
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          manylinux: ${{ matrix.libc || '2_28' }}
          # OpenSSL is built into the binary. Its build needs all of Perl, which the images with dnf lack.
          before-script-linux: if command -v dnf; then dnf install -y perl-core; fi
          args: --release --out wheel
      - name: Take the binary out of its wheel, and start it
        run: |
          mkdir -p built/bin
          cp wheel/*.whl built/
          python -m zipfile -e built/*.whl unpacked
          install -m 755 unpacked/*.data/scripts/* built/bin/
          test "$(built/bin/mssql-mcp --version)" = "mssql-mcp ${GITHUB_REF_NAME#v}"
      - name: Check that it needs no Visual C++ runtime
        if: runner.os == 'Windows'
        run: test "$(grep -cia 'vcruntime140.dll' built/bin/mssql-mcp.exe)" = 0
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: built

  release:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          path: built
      - name: Pack each binary
        run: |
          npm ci --prefix packaging/node
          binaries=()
          for folder in built/*; do
            binaries+=("${folder#built/}=$(echo "$folder"/bin/*)")
          done
          scripts/package "$GITHUB_REPOSITORY" "${binaries[@]}"
          cp built/*/*.whl dist/
      - uses: anchore/sbom-action@v0
        with:
          file: Cargo.lock
          format: cyclonedx-json
          output-file: dist/sbom.cdx.json
          upload-artifact: false
          upload-release-assets: false
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - name: Build the image from those binaries, and start it
        run: |
          install -D built/linux-x64/bin/mssql-mcp image/amd64/bin/mssql-mcp
          install -D built/linux-arm64/bin/mssql-mcp image/arm64/bin/mssql-mcp
          build=(docker buildx build -f docker/Dockerfile --build-context build=image -t "mssql-mcp:${GITHUB_REF_NAME#v}")
          for processor in amd64 arm64; do
            install -D -m 644 -t "image/$processor/share/doc/mssql-mcp" LICENSE dist/NOTICES
            "${build[@]}" --platform "linux/$processor" --load .
            docker run --rm --platform "linux/$processor" "mssql-mcp:${GITHUB_REF_NAME#v}" --version
          done
          "${build[@]}" --platform linux/amd64,linux/arm64 --output type=oci,dest=dist/mssql-mcp-image.tar .
      - env:
          GH_TOKEN: ${{ github.token }}
        run: |
          (cd dist && sha256sum -- * > ../SHA256SUMS)
          gh release create "$GITHUB_REF_NAME" --draft --notes-file CHANGELOG.md dist/* SHA256SUMS
