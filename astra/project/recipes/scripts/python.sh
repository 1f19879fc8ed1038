# shellcheck shell=sh disable=SC2154
# The virtualenv is already first on PATH. It sees the image's own packages, so they are not fetched again.
export PIP_NO_CACHE_DIR=1 PIP_ROOT_USER_ACTION=ignore
# With this set, bytecode is checked against its source's hash. A cached virtualenv does not keep file times.
export SOURCE_DATE_EPOCH=315619200

make_venv() {
    base=$(python3 -c 'import os, sys; print(os.path.realpath(sys.executable))')
    if "$base" -c 'import pip' 2>/dev/null; then
        "$base" -m venv --system-site-packages --without-pip "$VIRTUAL_ENV"
    fi
    "$VIRTUAL_ENV/bin/python" -c 'import pip' 2>/dev/null || "$base" -m venv --system-site-packages "$VIRTUAL_ENV"
    command_for pip pip
    command_for pip3 pip
}

# command_for NAME MODULE
# Adds a command to the virtualenv. The image's command of that name would use the image's Python instead.
command_for() {
    [ ! -e "$VIRTUAL_ENV/bin/$1" ] || return 0
    printf '#!%s\nimport runpy\nrunpy.run_module("%s", run_name="__main__", alter_sys=True)\n' \
        "$VIRTUAL_ENV/bin/python" "$2" >"$VIRTUAL_ENV/bin/$1"
    chmod +x "$VIRTUAL_ENV/bin/$1"
}

add_pytest() {
    python -c 'import _pytest' 2>/dev/null || python -m pip install --retries 0 pytest || return 0
    command_for pytest pytest
}

# fetch REQUIREMENTS CONSTRAINTS
fetch() {
    printf '%s\n' "$1" >"$scratch/requirements.txt"
    printf '%s\n' "$2" >"$scratch/constraints.txt"
    python -m pip install --retries 2 -r "$scratch/requirements.txt" -c "$scratch/constraints.txt"
}

# fetch_singly REQUIREMENTS CONSTRAINTS REQUIREMENT...
# Installs each REQUIREMENT that can be installed beside the others, and fails at the end if one could not be.
fetch_singly() {
    base=$1 constraints=$2 failed=''
    shift 2
    for line; do
        fetch "$base
$line" "$constraints" >"$scratch/log" 2>&1 && continue
        tail -n 200 "$scratch/log"
        failed="$failed $line"
    done
    [ -z "$failed" ] || {
        echo "Not installed:$failed"
        return 1
    }
}

# fetch_builders REQUIREMENTS
fetch_builders() {
    printf '%s\n' "$1" >"$scratch/builders.txt"
    python -m pip wheel --retries 2 --wheel-dir "$builders" -r "$scratch/builders.txt"
}

# Installs a package manager in a virtualenv of its own, so that its dependencies are not the project's.
get() {
    command -v "$1" >/dev/null && return
    python -m venv --without-pip "$HOME/.local/share/$1-tool"
    python -m pip --python "$HOME/.local/share/$1-tool/bin/python" install --retries 2 "$1"
    mkdir -p "$HOME/.local/bin"
    ln -s "$HOME/.local/share/$1-tool/bin/$1" "$HOME/.local/bin/$1"
}

with_uv() {
    get uv
    uv sync --no-cache --frozen --inexact --compile-bytecode --all-packages --no-install-local "$@"
    # If the project wants another Python, uv has made the virtualenv anew.
    python -c 'import pip' 2>/dev/null || uv pip install --no-cache pip
}

with_poetry() {
    get poetry
    POETRY_CACHE_DIR=$scratch POETRY_KEYRING_ENABLED=false \
        poetry install --no-interaction --compile --no-root --no-directory "$@"
}
