name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.event_name }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.x"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: .ci/run
      - name: Nightly tests and every kind of package
        if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
        run: |
          ./run pytest --gc-mode nightly
          .ci/packages sdist git

  image:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: docker build --tag gcrun .
      - name: Run it with no network, as a user that it does not know
        run: >
          docker run --rm --network none --user "$(id -u):$(id -g)" --volume "$PWD:/project" gcrun
          pytest tests/backends/gles --gc-device vulkan,gles
