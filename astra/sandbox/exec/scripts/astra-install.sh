#!/bin/sh
# The host carries out an action that is just `astra-install NAME...`. This script runs only if it is used otherwise.
echo "astra-install must be the whole action: \`astra-install NAME...\`, with nothing before or after it." >&2
exit 2
