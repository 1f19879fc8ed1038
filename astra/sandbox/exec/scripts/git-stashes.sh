# shellcheck shell=sh
# git-stashes GIT_DIR WORK_TREE
# Prints these NUL-terminated fields for each stash, oldest first: its commit, each path that it holds, and an empty one.
# The untracked files among them are in the commit's third parent.
[ -s "$1/logs/refs/stash" ] || [ -d "$1/reftable" ] || exit 0
command -v git >/dev/null && cd "$2" || exit 0
export GIT_DIR="$1" GIT_WORK_TREE="$2"

stashes=
for stash in $(git rev-list --walk-reflogs refs/stash -- 2>/dev/null); do
    stashes="$stash $stashes"
done
for stash in $stashes; do
    printf '%s\0' "$stash"
    {
        for side in "$stash" "$stash^2"; do
            git diff-tree -r -z --name-only --no-renames --ignore-submodules "$stash^1" "$side" --
        done
        git ls-tree -rz --name-only "$stash^3" 2>/dev/null
    } | LC_ALL=C sort -zu || exit
    printf '\0'
done
