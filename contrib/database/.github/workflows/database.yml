---
# Checks a pull request's results and attaches their reports; publishes the default branch with Pages.
# It needs two repository variables: ISOBENCH_GIT, the address of isobench's repository, and
# ISOBENCH_REV, the commit to build.
name: database

on:
  pull_request:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          path: proposed
          persist-credentials: false

      # The checking script comes from here, and not from the pull request.
      - uses: actions/checkout@v4
        with:
          ref: ${{ github.event.pull_request.base.sha || github.sha }}
          path: base
          persist-credentials: false

      - id: cache
        uses: actions/cache@v4
        with:
          path: ~/.cargo/bin/isobench
          key: isobench-${{ vars.ISOBENCH_GIT }}-${{ vars.ISOBENCH_REV }}

      - name: Install isobench
        if: steps.cache.outputs.cache-hit != 'true'
        env:
          ISOBENCH_GIT: ${{ vars.ISOBENCH_GIT }}
          ISOBENCH_REV: ${{ vars.ISOBENCH_REV }}
        run: cargo install --locked --git "${ISOBENCH_GIT:?set this variable}" --rev "${ISOBENCH_REV:?set this variable}" isobench

      - name: Check and build
        run: base/.github/scripts/check-submission base proposed site | tee -a "$GITHUB_STEP_SUMMARY"

      - name: Attach the reports
        uses: actions/upload-artifact@v4
        with:
          name: reports
          path: site

      - if: github.event_name != 'pull_request'
        uses: actions/upload-pages-artifact@v3
        with:
          path: site

  publish:
    if: github.event_name != 'pull_request'
    needs: build
    runs-on: ubuntu-24.04
    concurrency: pages
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.pages.outputs.page_url }}
    steps:
      - id: pages
        uses: actions/deploy-pages@v4
