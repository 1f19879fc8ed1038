# shellcheck shell=sh
# Lists and signals processes, as the sandbox's user. It uses only builtins, so it works when nothing can fork.

trap '' HUP INT TERM
trap 'kill -s CONT -- -1' EXIT # If astra dies while it has the processes stopped, they go on.

# Prints each pid, followed by the fields of its stat file that come after the name.
processes() {
    for folder in /proc/[0-9]*; do
        stat=
        while IFS= read -r line; do stat=$stat$line; done <"$folder/stat" && echo "${folder#/proc/} ${stat##*) }"
    done 2>/dev/null
    :
}

# signal NAME PID...
signal() {
    name=$1
    shift
    kill -s "$name" -- "$@" 2>/dev/null || :
}

# Stops the given processes one after the other. It gives each a moment to stop before it goes on to the next.
stop_in_order() {
    patience=1000
    for pid; do
        kill -s STOP "$pid" || continue
        while [ $((patience -= 1)) -gt 0 ] && read -r stat <"/proc/$pid/stat"; do
            case ${stat##*) } in [TtZ]*) break ;; esac
        done
    done 2>/dev/null
    :
}

# Prints the user id of each given process.
owners() {
    for pid; do
        while read -r key uid _; do
            [ "$key" = Uid: ] && echo "$uid"
        done <"/proc/$pid/status"
    done 2>/dev/null
    :
}

# Prints the inode and 512-byte blocks of each open file that has been deleted: no walk of the disk finds those.
deleted_files() {
    stat -Lc '%h %i %b' /proc/[0-9]*/fd/* 2>/dev/null | while read -r links file; do
        [ "$links" = 0 ] && echo "$file"
    done
    :
}
