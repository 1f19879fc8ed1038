# shellcheck shell=sh disable=SC2154
# An action's own shell reads this ahead of time, and waits.
# The host then has it save the script to a file, and sends: astra_begin MARKER; . FILE; exit

{ echo 1000 >/proc/self/oom_score_adj; } 2>/dev/null || : # Out of memory, the kernel kills the action first.

read -r astra_self </proc/$$/stat

# Prints the clock tick at which the calling process started, and its pid.
astra_birth() {
    read -r astra_stat </proc/self/stat
    # shellcheck disable=SC2086 # The fields are wanted one by one.
    set -- ${astra_stat##*) }
    echo "${20} ${astra_stat%% *}"
}

# Sends all later output to the FIFO. Since this shell is older than its action, it tells the host the clock tick and
# the newest pid, by which the host later finds the action's processes.
astra_begin() {
    astra_count_kills
    read -r astra_time _ </proc/uptime
    read -r _ _ _ _ astra_newest </proc/loadavg
    astra_now="${astra_time%.*}${astra_time#*.} $astra_newest"
    # gVisor names no newest pid, and its uptime can be ahead of its start times, so there a new process tells both.
    [ "$astra_newest" != 0 ] || astra_now=$(astra_birth)
    echo "$1$astra_kills $astra_now $$ ${astra_self##*) }"
    exec </dev/null >&3 2>&3 3>&-
    unset astra_kills astra_file astra_key astra_value astra_self astra_time astra_newest astra_now
}
