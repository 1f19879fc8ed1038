# shellcheck shell=sh
# An image whose own gems will do needs no registry.
with_bundler() {
    bundle install --local >/dev/null 2>&1 || bundle install --retry 1
}

# get_gem NAME CONSTRAINT
get_gem() {
    gem list --exact --installed "$1" --version "$2" >/dev/null ||
        gem install --no-document --bindir "$HOME/.local/bin" "$1" --version "$2"
}
