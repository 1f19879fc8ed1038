# shellcheck shell=sh
# Prints "MANAGER NAME VERSION" for each package that is installed. It only reads files, and runs no project code.
if [ -r /var/lib/dpkg/status ]; then
    awk '/^Package:/ { name = $2 } /^Status:/ { has = $4 == "installed" } /^Version:/ && has { print "deb", name, $2 }' \
        /var/lib/dpkg/status
elif [ -r /lib/apk/db/installed ]; then
    awk -F: '/^P:/ { name = $2 } /^V:/ { print "apk", name, $2 }' /lib/apk/db/installed
elif command -v rpm >/dev/null; then
    rpm -qa --qf 'rpm %{NAME} %{VERSION}-%{RELEASE}\n'
fi
find /usr/lib/python* /usr/local/lib/python* /opt "$HOME/.local" /workspace -maxdepth 8 \
    -name node_modules -prune -o -name .git -prune -o -name '*.dist-info' -prune -print 2>/dev/null |
    sed -n 's|.*/\([^/-]*\)-\([^/]*\)\.dist-info$|python \1 \2|p'
find /usr/local/lib /workspace -maxdepth 4 -name node_modules -prune -print 2>/dev/null | while IFS= read -r folder; do
    grep -s -m1 '^[[:space:]]*"version":' "$folder"/*/package.json "$folder"/@*/*/package.json /dev/null
done | sed -n 's|.*/node_modules/\(.*\)/package\.json:.*"version": *"\([^"]*\)".*|node \1 \2|p'
