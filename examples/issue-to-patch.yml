# Copy this to .github/workflows/. When a maintainer labels an issue `astra`, the run's artifact holds a patch.
name: Issue to patch

on:
  issues:
    types: [labeled]

permissions:
  contents: read

concurrency: astra-${{ github.event.issue.number }}

jobs:
  patch:
    if: github.event.label.name == 'astra'
    runs-on: ubuntu-latest
    timeout-minutes: 45
    # An `issues` event otherwise gets a read-only cache, and every run would build the image and the setup again.
    # Take this out if you add a step that runs the agent's changes on the runner.
    cache-mode: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false

      # Name the repository that you have astra from, and pin it to a commit.
      - id: astra
        uses: OWNER/astra@COMMIT
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        with:
          task: |
            ${{ github.event.issue.title }}

            ${{ github.event.issue.body }}
          max-cost: 2

      # The patch is a stranger's idea. Read it before anything runs it: that includes later steps of this job.
      - if: always() && steps.astra.outputs.results != ''
        uses: actions/upload-artifact@v4
        with:
          name: astra-results
          path: ${{ steps.astra.outputs.results }}
