# Builds the checker's wheel for a version tag, tries it beside the oldest and the newest torch, and
# attaches it to the tag's release.
name: release
on:
  push:
    tags: ["v*"]
  workflow_dispatch:
permissions:
  contents: read

jobs:
  wheel:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v6
      - uses: mamba-org/setup-micromamba@v3
      - run: ci/wheel dist
      - uses: actions/upload-artifact@v7
        with:
          name: wheel
          path: dist/*.whl

  try:
    needs: wheel
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      matrix:
        include:
          - { python: "3.10", torch: "torch==2.0.1 numpy==1.26.4" }
          - { python: "3.13", torch: "torch" }
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/download-artifact@v8
        with:
          name: wheel
          path: dist
      - run: ci/try-wheel dist/*.whl ${{ matrix.torch }}

  publish:
    needs: try
    if: github.ref_type == 'tag'
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          name: wheel
      - run: gh release create "$GITHUB_REF_NAME" ./*.whl --generate-notes --repo "$GITHUB_REPOSITORY"
        env:
          GH_TOKEN: ${{ github.token }}
