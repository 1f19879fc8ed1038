# shellcheck shell=sh
# The container's main process. Its input ends when astra's connection does, and the container ends with it.
trap '' HUP INT TERM
# It switches to a user that nothing else runs as. No process holds CAP_KILL, so not even root can signal it then.
/usr/bin/setpriv --reuid 65533 true 2>/dev/null && exec /usr/bin/setpriv --reuid 65533 /bin/sh -c 'read -r _'
read -r _
