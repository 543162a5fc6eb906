# Copy this file, and set the repository variable RANKCHECK_WHEEL to the address of a release's wheel.
name: rankcheck
on: [push, pull_request]
permissions:
  contents: read

jobs:
  rankcheck:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    env:
      WHEEL: ${{ vars.RANKCHECK_WHEEL }}
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"

      - run: pip install -e . "${WHEEL:?set the repository variable RANKCHECK_WHEEL}"

      # The checks of rankcheck.toml: the training script, and a gather.
      # Or `pytest`, which runs the same checks among your other tests.
      - run: rankcheck check --junit reports/junit.xml --html reports/rankcheck.html

      - name: Keep the reports and the counterexamples
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v7
        with:
          name: rankcheck
          include-hidden-files: true
          path: |
            reports/
            .rankcheck/
