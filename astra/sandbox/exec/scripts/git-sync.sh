# shellcheck shell=sh
# git-sync GIT_DIR EXPORT follow|stay
# Fills a private git directory from the export of the user's repository.
# Later calls bring over only what the user has changed since. With `stay`, the refs, HEAD, index and
# operation in progress are left alone.
export GIT_DIR="$1" LC_ALL=C # Loading a locale takes each of these programs as long as its work.
exported=$2

# Replaces a file with the export's in one step, or removes it if the export has none. git needs the index's time kept.
take() {
    if [ -e "$exported/$1" ]; then
        cp "$exported/$1" "$GIT_DIR/astra-draft" && touch -r "$exported/$1" "$GIT_DIR/astra-draft" &&
            mv -f "$GIT_DIR/astra-draft" "$GIT_DIR/$1"
    elif [ -e "$GIT_DIR/$1" ]; then
        rm -f "$GIT_DIR/$1"
    fi
}

# An empty file counts as a missing one.
differs() { { [ -s "$exported/$1" ] || [ -s "$GIT_DIR/$1" ]; } && ! cmp -s "$exported/$1" "$GIT_DIR/$1"; }

update_ref() { git -c core.hooksPath=/dev/null update-ref --no-deref "$@"; }

# Prints the lines of the first file that the second lacks. An empty list of patterns is not portable.
only_in() { if [ -s "$2" ]; then grep -vxFf "$2" "$1"; else cat "$1"; fi; }

# follow_refs REF
# Tags and remote-tracking branches follow the user's. A branch does so unless it is REF or the agent has moved it.
follow_refs() {
    gone=$(only_in "$GIT_DIR/astra-refs" "$exported/astra-refs")
    new=$(only_in "$exported/astra-refs" "$GIT_DIR/astra-refs")
    printf '%s\n' "$gone" | sed -n '/ refs\/heads\//!s/.* /delete /p' | update_ref --stdin
    printf '%s\n' "$new" | sed -n '/ refs\/heads\//!s/\(.*\) \(.*\)/update \2 \1/p' | update_ref --stdin
    printf '%s\n' "$gone" | grep ' refs/heads/' | while read -r id ref; do
        [ "$ref" = "$1" ] || update_ref -d "$ref" "$id"
    done
    printf '%s\n' "$new" | grep ' refs/heads/' | while read -r id ref; do
        [ "$ref" = "$1" ] || update_ref "$ref" "$id" ""
    done
    take astra-refs
} 2>/dev/null

take_index() {
    for file in "$exported"/sharedindex.*; do
        take "${file##*/}" || return
    done
    take index
}

# Replaces the merge, rebase or other operation that is in progress here with the user's, if they have one.
take_operation() {
    (cd "$GIT_DIR" && rm -rf MERGE_* SQUASH_MSG AUTO_MERGE CHERRY_PICK_HEAD REVERT_HEAD REBASE_HEAD BISECT_* \
        rebase-merge rebase-apply sequencer refs/bisect refs/rewritten) && copy_operation && take astra-operation
}

copy_operation() {
    [ -s "$exported/astra-operation" ] || return 0
    read -r digest _ <"$exported/astra-operation" && cp -R "${exported%/*}/operations/$digest"/* "$GIT_DIR"
}

if [ ! -e "$GIT_DIR/HEAD" ]; then
    # The agent may have removed the working tree, or put something of its own in the directory's place.
    [ -d "$GIT_DIR" ] || { [ -d "${GIT_DIR%/*}/" ] && [ ! -e "$GIT_DIR" ] && [ ! -L "$GIT_DIR" ]; } || exit 0
    set --
    for file in "$exported"/*; do
        case ${file##*/} in HEAD | index) ;; *) set -- "$@" "$file" ;; esac
    done
    # HEAD comes last, so that a copy that was cut short is made again.
    mkdir -p "$GIT_DIR" && cp -R "$@" "$GIT_DIR" && copy_operation && take index && take HEAD
    exit
fi
[ -e "$GIT_DIR/astra-head" ] || exit 0 # The agent made this repository itself.

# The directories that version 0.1.1 made do not include the user's settings.
grep -qF "${exported%/*}/settings" "$GIT_DIR/config" ||
    printf '[include]\n\tpath = %s/settings\n' "${exported%/*}" >>"$GIT_DIR/config"
for file in info/exclude info/attributes info/stand-ins; do
    ! differs "$file" || { mkdir -p "$GIT_DIR/info" && take "$file"; } || exit
done
[ -e "$GIT_DIR/hooks/pre-commit" ] || { mkdir -p "$GIT_DIR/hooks" && take hooks/pre-commit; } || exit

[ "$3" = follow ] && command -v git >/dev/null && IFS= read -r now <"$exported/astra-head" || exit 0
IFS= read -r before <"$GIT_DIR/astra-head"
# Each is a digest of the staged content, the commit and the branch. Either of the last two can be empty.
head=${now#* }
commit=${head% *}
branch=${head#* }
! differs shallow || take shallow
if [ "$head" != "${before#* }" ] || differs astra-operation || differs info/astra-sparse; then
    ! differs astra-refs || follow_refs "$branch"
    [ -z "$branch" ] || [ -z "$commit" ] || update_ref "$branch" "$commit" || exit
    take info/sparse-checkout && take info/astra-sparse && take_index && take HEAD && take_operation && take astra-head
    exit
fi
! differs astra-refs || follow_refs "$(git symbolic-ref -q HEAD)"
[ "$now" != "$before" ] || exit 0
# If the agent has committed, taking the user's index would stage a revert of that commit.
[ "$(git rev-parse -q --verify HEAD)" != "$commit" ] || take_index || exit
take astra-head
