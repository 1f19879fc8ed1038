#!/bin/sh
# astra's hook in the sandbox. It unstages what must not reach the user's repository.
git_dir=${0%/*}/..
unset GIT_LITERAL_PATHSPECS

staged() { git diff --cached --raw --no-abbrev --no-color --no-renames "$@"; }

# leave_out REASON ROWS
# Gives each path among the rows of `staged` the entry that it has in HEAD.
leave_out() {
    [ -n "$2" ] || return 0
    printf '%s\n' "$2" | cut -f2 | sed "s/\$/ $1, so it is left out of the commit./" >&2
    printf '%s\n' "$2" | sed 's/^:\([0-7]*\) [0-7]* \([0-9a-f]*\) [0-9a-f]* ./\1 \2/' | git update-index --index-info
}

if [ -e "$git_dir/lfs/astra-unfiltered" ]; then
    leave_out "needs a git filter that only the user can run" "$(staged --text -G'^version astra-unfiltered$')" || exit
fi

# A new, empty file with the name of a hidden credential is a stand-in, wherever it has moved. A checkout would put it
# over the user's real file.
set --
while IFS= read -r pathspec; do
    set -- "$@" "$pathspec"
done <"$git_dir/info/stand-ins"
[ $# -gt 0 ] || exit 0
empty=$(git hash-object --stdin </dev/null)
leave_out "stands in for a hidden file" "$(staged --diff-filter=A -- "$@" | grep "^:[0-7]* [0-7]* 0* $empty A")"
