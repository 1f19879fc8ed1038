name: astra
description: Carry out a coding task in a Docker sandbox, and hand back a patch.

inputs:
  task:
    description: What to do. It reaches astra as data, so it may be a stranger's text.
    required: true
  model:
    description: PROVIDER/MODEL, or a model of the gateway. Give its key in the step's `env`.
  base-url:
    description: An OpenAI-compatible gateway, whose key is ASTRA_GATEWAY_API_KEY.
  setup:
    description: How to fetch the project's dependencies. `auto`, `none` or a command.
    default: auto
  allow-hosts:
    description: Hosts that the sandbox may reach, separated by commas or blanks.
  check:
    description: The project's check, instead of the one that astra finds.
  accept:
    description: With `no-new-failures`, the step passes if every failure of the check was there at the start.
  max-cost:
    description: The most to spend, in US dollars. It is 10 where the model's price is known, and 0 lifts it.
  image:
    description: The sandbox's image, instead of astra's own.
  working-directory:
    description: The workspace.
    default: .
  cache:
    description: Whether to keep the image and the setup in the repository's cache.
    default: "true"

outputs:
  status:
    description: How the run ended, such as Submitted, VerificationFailed, NeedsReview or CostExceeded.
    value: ${{ steps.run.outputs.status }}
  changed:
    description: "`true` if the patch is not empty."
    value: ${{ steps.run.outputs.changed }}
  patch:
    description: The path of the patch, for `git apply`.
    value: ${{ steps.run.outputs.patch }}
  trajectory:
    description: The path of the astra-1 trajectory.
    value: ${{ steps.run.outputs.trajectory }}
  junit:
    description: The path of the JUnit XML.
    value: ${{ steps.run.outputs.junit }}
  results:
    description: The folder that holds those three and the summary.
    value: ${{ steps.run.outputs.results }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.12"
        update-environment: false

    # Never from a cache, which must hold nothing that runs here. -I keeps the checkout's modules out.
    - id: install
      shell: bash
      working-directory: ${{ runner.temp }}
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -I -m venv astra-venv
        astra-venv/bin/python -I -m pip install --quiet "$GITHUB_ACTION_PATH"

    - if: inputs.cache == 'true'
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/astra-cache.zip
        key: astra-${{ runner.arch }}-${{ github.job }}-
        restore-keys: astra-${{ runner.arch }}-${{ github.job }}-

    # With exec, the signal for a cancelled job goes to astra and not to a shell.
    - id: run
      shell: bash
      env:
        INPUT_TASK: ${{ inputs.task }}
        INPUT_MODEL: ${{ inputs.model }}
        INPUT_BASE_URL: ${{ inputs.base-url }}
        INPUT_SETUP: ${{ inputs.setup }}
        INPUT_ALLOW_HOSTS: ${{ inputs.allow-hosts }}
        INPUT_CHECK: ${{ inputs.check }}
        INPUT_ACCEPT: ${{ inputs.accept }}
        INPUT_MAX_COST: ${{ inputs.max-cost }}
        INPUT_IMAGE: ${{ inputs.image }}
        INPUT_WORKING_DIRECTORY: ${{ inputs.working-directory }}
        INPUT_CACHE: ${{ inputs.cache }}
      run: exec "$RUNNER_TEMP/astra-venv/bin/python" -I "$GITHUB_ACTION_PATH/action/main.py"

    - if: ${{ !cancelled() && steps.run.outputs.cache-key != '' }}
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/astra-cache.zip
        key: astra-${{ runner.arch }}-${{ github.job }}-${{ steps.run.outputs.cache-key }}
