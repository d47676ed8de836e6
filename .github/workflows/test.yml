name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: Swatinem/rust-cache@v2
      - run: .ci/run


  other-systems:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - uses: Swatinem/rust-cache@v2
      - name: Allow the sockets that the suite opens, and test
        shell: bash
        run: |
          ulimit -n 4096 || true
          cargo test --locked

  sql-server:
    strategy:
      fail-fast: false
      matrix:
        version: ["2019", "2022", "2025"]
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - name: Run the live suite
        env:
          SQL_SERVER_VERSION: ${{ matrix.version }}
        run: SA_PASSWORD="Aa1-$(openssl rand -hex 12)" docker compose -f docker/compose.test.yaml run --rm tests

  image:
    strategy:
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - run: docker build -f docker/Dockerfile -t mssql-mcp .
      - run: docker run --rm mssql-mcp --version

  dependencies:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: EmbarkStudios/cargo-deny-action@v2

  coverage:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: taiki-e/install-action@cargo-llvm-cov
      - run: rustup component add llvm-tools
      - run: cargo llvm-cov --locked --summary-only --fail-under-lines 80
