# shellcheck shell=sh disable=SC2154
# Looks after the container's filesystem, as root.

trap '' HUP INT TERM
PATH=/usr/sbin:/usr/bin:/sbin:/bin:$PATH # The image's own PATH may lead through folders that an action can write.

# prepare UID GID VOLUME...
# Gives the user the volumes, a name and a home, and prints the name and the home.
# It does not use useradd, which is often missing, and for a large UID it makes a sparse lastlog that a commit fills in.
prepare() {
    user='' home=''
    [ -e /etc/passwd ] || echo 'root:x:0:0::/root:/bin/sh' >/etc/passwd
    [ -s /etc/hosts ] || printf '127.0.0.1\tlocalhost sandbox\n::1\tlocalhost\n' >/etc/hosts
    [ -e /etc/group ] || echo 'root:x:0:' >/etc/group
    [ ! -e /run/.containerenv ] || chmod a+r /etc/passwd /etc/group # Podman makes missing ones for root alone.
    while IFS=: read -r name _ uid _ _ folder _; do
        [ "$uid" = "$1" ] && user=$name home=$folder && break
    done </etc/passwd
    if [ -z "$user" ]; then
        user=astra$1 home=/home/astra$1
        printf '\n%s\n' "$user:x:$1:$2::$home:/bin/sh" >>/etc/passwd
    fi
    group=''
    while IFS=: read -r name _ gid _; do
        [ "$gid" = "$2" ] && group=$name
    done </etc/group
    [ -n "$group" ] || printf '\n%s\n' "astra$2:x:$2:" >>/etc/group

    # System accounts name homes such as / and /nonexistent, which are not theirs to own.
    case $home in /root | /home/?*) ;; *) home=/home/astra$1 ;; esac
    owner=$1:$2
    shift 2
    mkdir -p "$home" "$astra_private/run" "$astra_private/bin" && chown "$owner" "$home" "$astra_private/run" "$@" || return
    # These settings let git work in a folder of another owner, and commit without being asked who it is.
    # The included file has the user's name, if their git has one.
    known='' identity=/.astra/git/user/identity
    [ ! -e /etc/gitconfig ] || while read -r line; do
        [ "$line" != "path = $identity" ] || known=yes
    done </etc/gitconfig
    [ -n "$known" ] || printf '\n[%s]\n\t%s\n' safe 'directory = *' user 'name = astra' user 'email = astra@localhost' \
        include "path = $identity" >>/etc/gitconfig
    [ -d /tmp ] || mkdir -m 1777 /tmp
    printf '%s\n' "$user" "$home"
}

# put PATH TEXT
# Writes a file.
put() {
    printf %s "$2" >"$1"
}

# put_helpers EDIT INSTALL CALL-HOST MCP
# Writes the helpers, given the texts of their scripts.
put_helpers() (
    cd "$astra_private/bin" && put astra-edit "$1" && put astra-install "$2" &&
        put astra-terminal "$3" && put astra-view "$3" && put astra-mcp "$4" && chmod 755 ./*
)

# Prints the name of the operating system.
system() {
    # shellcheck source=/dev/null
    (. /etc/os-release && echo "$PRETTY_NAME") 2>/dev/null || echo Linux
}

# Prints each mount point, as the container itself sees them.
mount_points() {
    while read -r _ _ _ _ point _; do printf '%s\n' "$point"; done </proc/self/mountinfo
}

# Makes a file whose change time lies between all that happened before and all that happens after.
stamp() {
    : >"$astra_private/stamp" && list "$astra_private/stamp"
}

# list FIND-ARGUMENT...
# Prints "CTIME MTIME SIZE MODE:UID:GID PATH" and a NUL for all that find finds.
list() {
    if [ -n "${has_printf:-}" ] || find / -maxdepth 0 -printf '' 2>/dev/null; then
        has_printf=yes
        find "$@" -printf '%C@ %Ts %s %M:%U:%G %p\0' 2>/dev/null
    else
        # BusyBox's find has no -printf. Dates in one time zone sort like the times that they stand for.
        find / -maxdepth 0 -exec stat -c %z {} + >/dev/null || return
        TZ=UTC find "$@" -exec stat -c '%z %Y %s %A:%u:%g %n' {} + 2>/dev/null |
            sed 's/ /T/; s/ +0000 / /' | tr '\n' '\0'
    fi
    [ $? -le 1 ] # find exits with 1 when a file vanishes during the walk.
}

# Prints the type of the root filesystem. Fails unless it is an overlay that the image's tools can walk.
overlay_kind() {
    kind=''
    while read -r _ point type _; do [ "$point" != / ] || kind=$type; done </proc/mounts
    case $kind in
    overlay) ;;
    fuse.fuse-overlayfs) stat --cached=never / >/dev/null 2>&1 || return ;;
    *) return 1 ;;
    esac
    find / -maxdepth 0 -newerct @0 -printf '' 2>/dev/null && echo "$kind"
}

# refresh_folders SECONDS FIND-ARGUMENT...
# The kernel goes on showing the old times of a folder that a FUSE overlay has copied up, until it is told to ask again.
# This asks for the folders that seem older than SECONDS, and goes deeper for as long as one of them is not.
refresh_folders() {
    limit=$1 stale=yes
    shift
    while [ -n "$stale" ]; do
        stale=''
        times=$(find / "$@" -type d ! -newerct "@$limit" -prune -exec stat --cached=never -c %Z {} + 2>/dev/null)
        for time in $times; do
            [ "$time" -le "$limit" ] || stale=yes
        done
    done
}

# pack PATH...
# Writes a tar of the paths, without what lies in those that are folders.
pack() {
    if tar --null -cf /dev/null -T /dev/null 2>/dev/null; then
        printf '.%s\0' "$@" | tar -C / --null --no-recursion --numeric-owner --hard-dereference \
            --ignore-failed-read -cf - -T -
    else
        tar --no-recursion --numeric-owner -cf - "$@" # Not every BusyBox can read the names from a list.
    fi
    [ $? -le 1 ] # A background job may change a file while it is read.
}

# Deletes each given path that exists.
remove() {
    for path; do
        [ -e "$path" ] || [ -L "$path" ] && printf '%s\0' "$path"
    done | xargs -0 rm -rf 2>/dev/null
    :
}

# Prints each given folder that is empty.
empty() {
    for folder; do
        [ -n "$(ls -A "$folder")" ] || printf '%s\0' "$folder"
    done
}
