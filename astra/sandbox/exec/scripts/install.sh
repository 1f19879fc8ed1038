# shellcheck shell=sh
# install NAME...
# Runs as root, and installs system packages from the image's own sources.
export HOME=/root DEBIAN_FRONTEND=noninteractive
cd / || exit
has() { command -v "$1" >/dev/null; }
if has apt-get; then
    # Without CAP_KILL, apt could not end the helpers that it runs as another user.
    # Pattern-Only keeps a name such as lib.+ from being taken for a regular expression.
    apt-get -qq -o APT::Sandbox::User=root update &&
        apt-get -q -o APT::Sandbox::User=root -o Dpkg::Use-Pty=0 -o APT::Cmd::Pattern-Only=true \
            install -y --no-install-recommends "$@" && apt-get clean
elif has apk; then
    apk add --no-cache "$@"
else
    for manager in dnf microdnf yum; do
        has $manager && exec $manager install -y "$@"
    done
    has zypper && exec zypper --non-interactive install "$@"
    has pacman && exec pacman -Sy --noconfirm --needed "$@"
    echo "This image has no package manager that astra knows."
    exit 127
fi
