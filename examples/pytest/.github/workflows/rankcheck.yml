# Copy this file, and set the repository variable RANKCHECK_SOURCE to what pip should install:
# git+URL@COMMIT. The wheel is built once for each commit of rankcheck and version of torch.
name: rankcheck
on: [push, pull_request]
permissions:
  contents: read

jobs:
  rankcheck:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    env:
      SOURCE: ${{ vars.RANKCHECK_SOURCE }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"

      - name: Install the project and the libraries that rankcheck needs
        id: install
        run: |
          : "${SOURCE:?set the repository variable RANKCHECK_SOURCE}"
          sudo apt-get update
          sudo apt-get install -y libcli11-dev libfmt-dev libhwy-dev nlohmann-json3-dev \
            librapidcheck-dev libtomlplusplus-dev
          pip install -e .
          torch=$(python -c 'import torch; print(torch.__version__)')
          echo "key=$(echo "$SOURCE $torch $(python -V) $ImageOS" | sha256sum | cut -c1-16)" >>"$GITHUB_OUTPUT"

      - uses: actions/cache/restore@v4
        id: wheel
        with:
          path: ~/rankcheck-wheel
          key: rankcheck-${{ steps.install.outputs.key }}
      - if: steps.wheel.outputs.cache-hit != 'true'
        run: pip wheel --no-deps --wheel-dir ~/rankcheck-wheel "$SOURCE"
      # Saved now, so that a failing check does not cost the next run a build.
      - if: steps.wheel.outputs.cache-hit != 'true'
        uses: actions/cache/save@v4
        with:
          path: ~/rankcheck-wheel
          key: ${{ steps.wheel.outputs.cache-primary-key }}
      - run: pip install --no-deps ~/rankcheck-wheel/*.whl

      # Or `pytest`, which runs the same checks among your other tests.
      - run: rankcheck check --junit reports/junit.xml --html reports/rankcheck.html

      - name: Keep the reports and the counterexamples
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: rankcheck
          include-hidden-files: true
          path: |
            reports/
            .rankcheck/
