# shellcheck shell=sh
# terminal MARKER VARIABLES FOLDER COMMAND
# Runs a command on the pty that the engine made, with the variables and the folder of the helper that asked for it.
read -r _ # The SDK drops output that comes early.
{ echo 1000 >/proc/self/oom_score_adj; } 2>/dev/null
# shellcheck source=/dev/null
command . "$2" 2>/dev/null
echo "$1$$"
cd "$3" || exit
exec "$(command -v bash || echo /bin/sh)" -c -- "$4"
