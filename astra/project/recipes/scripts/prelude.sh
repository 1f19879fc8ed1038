# shellcheck shell=sh
# Downloads go to a folder that is removed again, so that the cache holds only what was installed.
set -e
scratch=$(mktemp -d)
export TMPDIR="$scratch"
trap 'rm -rf "$scratch"' EXIT
