#!/bin/sh
# astra-view and astra-terminal are both this script. It passes its arguments to the host and prints the answer.
# calls.py is the other side.
name=${0##*/} run=${0%/*}/../run
fail() {
    printf '%s: %s\n' "$name" "$1" >&2
    exit 1
}
# The host listens only while an action runs, and an action never has a terminal.
! (: </dev/tty) 2>/dev/null || fail "It works only in an action, and not on a terminal."
read -r bell output <"$run/bell" || exit

call=$run/call-$$
mkdir "$call" || exit
trap 'rm -rf "$call"' EXIT
printf '%s\0' "$name" "$PWD" "$@" >"$call/request" || exit
if [ "$name" = astra-view ]; then
    [ $# = 1 ] || fail "usage: astra-view FILE"
    [ -f "$1" ] || fail "$1 is not a file."
    [ -r "$1" ] || fail "There is no permission to read $1."
    head -c 4194304 <"$1" # This is more than the host accepts.
else
    export -p
fi >"$call/input" || exit

mkfifo "$call/status" && exec 5<>"$call/status" || exit
# When an action ends, the runner empties its file and then wakes the helpers that wait, so none can wait for good.
status=ended
if [ -s "$run/action" ]; then
    printf '\036%s%s\n' "$bell" $$ >>"$output"
    read -r status <&5
fi
[ "$status" != ended ] || fail "Its action has ended. Do not run it in the background."
if [ "$status" = 0 ]; then cat "$call/answer"; else cat "$call/answer" >&2; fi
exit "$status"
