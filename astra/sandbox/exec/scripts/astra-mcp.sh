#!/bin/sh
# The host answers an action that is just `astra-mcp ...`. This script runs only if it is used otherwise.
echo "astra-mcp needs a run with an MCP server, and must be the whole action, with nothing before or after it." >&2
exit 2
