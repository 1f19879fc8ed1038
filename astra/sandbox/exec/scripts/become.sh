# shellcheck shell=sh
# become MARKER FOLDER PROGRAM [ARGUMENT...]
# Replaces this shell with a program. First it prints the marker with its pid, or with 0 if there is no such program.
# The host sends nothing more until then, so the shell cannot read ahead into the program's input.
become() {
    marker=$1
    cd -- "$2" || exit
    shift 2
    { echo 1000 >/proc/self/oom_score_adj; } 2>/dev/null
    case $1 in
        */*) [ -e "$1" ] ;;
        *) command -v -- "$1" >/dev/null ;;
    esac || {
        echo "${marker}0"
        exit
    }
    echo "$marker$$"
    exec "$@"
}
