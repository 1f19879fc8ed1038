# shellcheck shell=sh
# git-blob GIT_DIR COMMIT PATH
# Prints a file as a checkout of COMMIT would write it, or a link's target. Exits 1 if COMMIT has no such file.
export GIT_DIR="$1"
[ "$(git cat-file -t "$2:$3" 2>/dev/null)" = blob ] || exit 1
# The untracked files of a stash go by the attributes of the stash itself. Before 2.40, git reads the working tree's.
cd "${GIT_DIR%/*}" && GIT_ATTR_SOURCE=${2%^3} git cat-file --filters "$2:$3"
