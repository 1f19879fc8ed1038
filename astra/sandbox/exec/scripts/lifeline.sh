# shellcheck shell=sh
# The container's main process. Its input ends when astra's connection does, and the container ends with it.
trap '' HUP INT TERM
# No one holds CAP_KILL, so as an otherwise unused user it is out of reach of even a root action's signals.
/usr/bin/setpriv --reuid 65533 true 2>/dev/null && exec /usr/bin/setpriv --reuid 65533 /bin/sh -c 'read -r _'
read -r _
