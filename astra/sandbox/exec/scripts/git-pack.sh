# shellcheck shell=sh
# git-pack GIT_DIR EXPORT [COMMIT]
# Prints the id of the agent's newest commit, and then a pack of the objects that the user's repository lacks.
# Prints nothing if the agent has no commit, or if its newest is COMMIT. EXPORT is the export of the user's repository.
export GIT_DIR="$1"
exported=$2

# The user's objects all stay in the export, so a git directory with no objects holds no commit of the agent's.
for own in "$GIT_DIR"/objects/?? "$GIT_DIR"/objects/pack/*.pack ""; do
    [ ! -e "$own" ] || break
done
[ -n "$own" ] && command -v git >/dev/null || exit 0

# Prints the user's tips as each of these git directories knows them, each with a ^ so that rev-list excludes it.
known() {
    for folder; do
        sed 's/ .*//; s/^/^/' "$folder/astra-refs"
        sed -n 's/^[^ ]* \([0-9a-f][0-9a-f]*\) .*/^\1/p' "$folder/astra-head"
    done 2>/dev/null
}

for where in HEAD --branches; do
    tip=$(known "$exported" "$GIT_DIR" | git rev-list -1 --topo-order --ignore-missing "$where" --stdin 2>/dev/null)
    [ -z "$tip" ] || break
done
[ -n "$tip" ] && [ "$tip" != "${3:-}" ] || exit 0
echo "$tip"
# A repository that the agent made itself has none of the user's tips.
known "$exported" | git rev-list --objects --ignore-missing "$tip" --stdin | git pack-objects -q --stdout
