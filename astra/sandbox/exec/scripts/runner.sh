# shellcheck shell=sh disable=SC2154
# Starts a fresh shell for each action, ahead of time, as the sandbox's user. That shell takes over the host's
# channel until it has been given its action (see action.sh).
#
# An action writes to a FIFO, and a relay copies that to the host. When the action's shell has exited, another
# `cat` takes over and discards the output, so that background jobs neither block, nor die of SIGPIPE, nor show up in
# a later action's output.

trap '' HUP INT TERM # A stray pkill must not end the runner or its relay.

# Makes sure that no earlier job can write to the FIFO. If the relay ended by itself, the last writer has gone, and the
# FIFO is used again. Otherwise the jobs keep the old one, and a new one is made.
astra_reset_fifo() {
    if [ -n "${astra_relay:-}" ]; then
        kill -9 "$astra_relay"
        wait "$astra_relay" && [ -p "$astra_fifo" ] && return
        (LC_ALL=C cat <&4 >/dev/null &)
    fi 2>/dev/null
    LC_ALL=C rm -f "$astra_fifo" "$astra_private/run/action" && LC_ALL=C mkfifo "$astra_fifo"
}

# Tells the helpers that the host has stopped listening. See call-host.sh.
astra_end_calls() {
    [ ! -f "$astra_private/run/action" ] || true >"$astra_private/run/action"
    for astra_call in "$astra_private"/run/call-*/status; do
        [ ! -p "$astra_call" ] || echo ended 1<>"$astra_call"
    done
} 2>/dev/null

# serve MARKER BELL
# Runs one action after another. After each, it prints the marker, the count of out-of-memory kills, the exit status,
# the relay's pid, and the folder in /proc of every process. A helper calls the host by printing \036 and BELL.
serve() {
    astra_shell=$(command -v bash || echo /bin/sh)
    astra_setsid=$(command -v setsid)
    astra_fifo=$astra_private/run/output-$$
    echo "$2 $astra_fifo" >"$astra_private/run/bell"
    echo "$1"
    # The host sends the marker when it is done with the last action. Any other line was meant for a shell that died,
    # and a new shell must not run what follows it.
    while read -r astra_line && [ "$astra_line" = "$1" ]; do
        astra_reset_fifo || exit
        exec 4<&-
        LC_ALL=C cat <"$astra_fifo" &
        astra_relay=$!
        # shellcheck disable=SC2094 # Holding a read end keeps writers alive until the other `cat` takes over.
        exec 3>"$astra_fifo" 4<"$astra_fifo"
        # This runs in the foreground, since a shell starts background commands with SIGINT ignored for good.
        (
            trap - HUP INT TERM
            cd /workspace || cd / || exit # The host checks that it worked, and says why not.
            exec ${astra_setsid:+"$astra_setsid"} "$astra_shell" -s 4<&-
        )
        astra_status=$?
        kill -0 "$astra_relay" || exit
        astra_end_calls
        astra_count_kills
        echo "$1$astra_kills $astra_status $astra_relay" /proc/[0-9]* >&3
        exec 3>&-
    done
    exit
}
