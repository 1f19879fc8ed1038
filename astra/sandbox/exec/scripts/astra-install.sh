#!/bin/sh
# The host takes this action before it gets here, provided that it stands alone.
echo "astra-install must be the whole action: \`astra-install NAME...\`, with nothing before or after it." >&2
exit 2
