# shellcheck shell=sh disable=SC2154
# Read by an action's own shell while it waits. The host then sends: astra_begin MARKER FILE SCRIPT; . FILE; exit

{ echo 1000 >/proc/self/oom_score_adj; } 2>/dev/null || : # When memory runs out, the action goes before the runner.

read -r astra_self </proc/$$/stat

# This shell is older than its action, so it also tells the host the time and the newest pid.
astra_begin() {
    printf %s "$3" >"$2" || exit
    astra_count_kills
    read -r astra_time _ </proc/uptime
    read -r _ _ _ _ astra_newest </proc/loadavg
    echo "$1$astra_kills $astra_time $astra_newest $$ ${astra_self##*) }"
    exec </dev/null >&3 2>&3 3>&-
    unset astra_kills astra_file astra_key astra_value astra_self astra_time astra_newest
}
