# shellcheck shell=sh disable=SC2034
# Sets astra_kills to how many processes the kernel has killed for want of memory.
astra_count_kills() {
    astra_kills=0
    for astra_file in /sys/fs/cgroup/memory.events /sys/fs/cgroup/memory/memory.oom_control; do
        [ -r "$astra_file" ] || continue
        while read -r astra_key astra_value; do
            [ "$astra_key" != oom_kill ] || astra_kills=$astra_value
        done <"$astra_file"
    done
}
