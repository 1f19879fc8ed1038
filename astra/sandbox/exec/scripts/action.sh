# shellcheck shell=sh disable=SC2154
# An action's own shell reads this ahead of time, and waits.
# The host then has it save the script to a file, and sends: astra_begin MARKER; . FILE; exit

{ echo 1000 >/proc/self/oom_score_adj; } 2>/dev/null || : # Out of memory, the kernel kills the action first.

read -r astra_self </proc/$$/stat

# Sends all later output to the FIFO. Since this shell is older than its action, it tells the host the time and the
# newest pid, by which the host later finds the action's processes.
astra_begin() {
    astra_count_kills
    read -r astra_time _ </proc/uptime
    read -r _ _ _ _ astra_newest </proc/loadavg
    echo "$1$astra_kills $astra_time $astra_newest $$ ${astra_self##*) }"
    exec </dev/null >&3 2>&3 3>&-
    unset astra_kills astra_file astra_key astra_value astra_self astra_time astra_newest
}
