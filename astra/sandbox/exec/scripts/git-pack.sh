# shellcheck shell=sh
# git-pack GIT_DIR EXPORT [COMMIT]
# Prints the agent's newest commit and a pack of what the host lacks, unless there is none or it is COMMIT.
export GIT_DIR="$1"
exported=$2

# The user's objects are all borrowed, so without any of its own the directory holds no commit of the agent's.
for own in "$GIT_DIR"/objects/?? "$GIT_DIR"/objects/pack/*.pack ""; do
    [ ! -e "$own" ] || break
done
[ -n "$own" ] && command -v git >/dev/null || exit 0

# Prints the user's tips as each of these git directories knows them, negated.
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
