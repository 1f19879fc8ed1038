# shellcheck shell=sh disable=SC2154
# Starts a fresh shell for each action, ahead of time, as the sandbox's user. That shell takes over the host's
# channel until it has been given its action (see action.sh).
#
# An action writes to a FIFO, and a relay copies that to the host. When the action's shell has exited, the relay
# gives way to a drain, so that background jobs neither block, nor die of SIGPIPE, nor show up in later output.

trap '' HUP INT TERM # A stray pkill must not end the runner or its relay.

# Leaves a FIFO that nothing writes to. If the relay ended by itself, it saw the last writer go, and the old one will do.
astra_reset_fifo() {
    if [ -n "${astra_relay:-}" ]; then
        kill -9 "$astra_relay"
        wait "$astra_relay" && [ -p "$astra_fifo" ] && return
        (LC_ALL=C cat <&4 >/dev/null &)
    fi 2>/dev/null
    rm -f "$astra_fifo" "$astra_private/run/action" && mkfifo "$astra_fifo"
}

# serve MARKER
serve() {
    astra_shell=$(command -v bash || echo /bin/sh)
    astra_setsid=$(command -v setsid)
    astra_fifo=$astra_private/run/output-$$
    echo "$1"
    # Each line from the host says that it is done with the last action.
    while read -r _; do
        astra_reset_fifo || exit
        exec 4<&-
        LC_ALL=C cat <"$astra_fifo" &
        astra_relay=$!
        # shellcheck disable=SC2094 # Holding a read end keeps writers alive until the drain takes over.
        exec 3>"$astra_fifo" 4<"$astra_fifo"
        # In the foreground, since a shell starts background commands with SIGINT ignored for good.
        (
            trap - HUP INT TERM
            cd /workspace || cd / || exit # The host checks that it worked, and says why not.
            exec ${astra_setsid:+"$astra_setsid"} "$astra_shell" -s 4<&-
        )
        astra_status=$?
        kill -0 "$astra_relay" || exit
        astra_count_kills
        echo "$1$astra_kills $astra_status $astra_relay" /proc/[0-9]* >&3
        exec 3>&-
    done
    exit
}
