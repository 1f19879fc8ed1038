# shellcheck shell=sh
# Reads and writes astra's files, as the sandbox's user.

trap '' HUP INT TERM
PATH=/usr/bin:/bin:$PATH # The image's own PATH may lead through folders that an action can write.

# wake FIFO STATUS
# Tells a helper that its answer is ready. Opening the FIFO both ways cannot block, even if the helper has gone.
wake() {
    echo "$2" 1<>"$1"
}
