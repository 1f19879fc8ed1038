# shellcheck shell=sh
# For a repository that lies in the image. The first argument names one of these functions.

# link REPOSITORY STORE OWNER
# As root. The model is told of /workspace, and editable installs point at the repository's own path.
link() {
    [ -e /workspace ] || ln -s "$1" /workspace
    mkdir -p "$2/objects" && chown "$3" "$2" "$2/objects"
}

# activate FILE
# Notes the variables that the image's start-up file sets. Activating conda anew would cost each action a second.
activate() {
    : >"$1"
    if [ -f ~/.bashrc ] && command -v bash >/dev/null; then
        bash -ic 'export -p >"$0"' "$1" # Many such files return at once unless the shell is interactive.
    fi
}

# record REPOSITORY STORE
# Prints the id of the working tree. Its index and objects are apart from those that the agent works with.
record() {
    cd "$1" && objects=$(git rev-parse --git-path objects) && objects=$(cd "$objects" && pwd) || return
    [ -e "$2/index" ] || cp -p "$(git rev-parse --git-path index)" "$2/index" 2>/dev/null
    export GIT_INDEX_FILE="$2/index" GIT_OBJECT_DIRECTORY="$2/objects" GIT_ALTERNATE_OBJECT_DIRECTORIES="$objects"
    # An image keeps its files' sizes and modification times, but not their inodes, so git would read them all.
    git -c core.checkStat=minimal -c core.trustCtime=false add --all --ignore-errors . 2>/dev/null
    [ $? -le 1 ] && git write-tree # 1 is for a file that git cannot take, such as a repository with no commit.
}

# compare REPOSITORY STORE TREE [binary]
compare() {
    record "$1" "$2" >"$2/now" && read -r now <"$2/now" || return
    if [ -n "${4:-}" ]; then
        # The store stands in for the working tree, so that no attributes but these count.
        GIT_DIR=$(git rev-parse --absolute-git-dir) && cd "$2" && echo '* -diff' >.gitattributes || return
        export GIT_DIR GIT_WORK_TREE="$2" GIT_INDEX_FILE="$2/none"
    fi
    git diff-tree -r --patch --binary "$3" "$now"
}

"$@"
