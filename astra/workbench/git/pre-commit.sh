#!/bin/sh
# astra's hook in the sandbox. It unstages new, empty files that have the name of a hidden credential, wherever they
# have moved. They are stand-ins, and a checkout would put them over the user's real files.
set --
while IFS= read -r pathspec; do
    set -- "$@" "$pathspec"
done <"${0%/*}/../info/stand-ins"
[ $# -gt 0 ] || exit 0
unset GIT_LITERAL_PATHSPECS
empty=$(git hash-object --stdin </dev/null)
rows=$(git diff --cached --raw --no-abbrev --no-color --no-renames --diff-filter=A -- "$@" |
    sed -n "s/^:[0-7]* [0-7]* 0* $empty A/0 $empty/p")
[ -n "$rows" ] || exit 0
printf '%s\n' "$rows" | cut -f2 | sed 's/$/ stands in for a hidden file, so it is left out of the commit./' >&2
printf '%s\n' "$rows" | git update-index --index-info
