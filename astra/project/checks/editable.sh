# shellcheck shell=sh
# Building a Python project in its own folder. A setup does that once, and a check does it again for compiled parts.

builders=${VIRTUAL_ENV:-}/share/builders

# Installs from the wheels that the setup has fetched.
install_offline() {
    python3 -m pip install --no-index --no-deps --find-links "$builders" "$@"
}

# Runs find over the project's own files, with the given conditions and action.
find_sources() {
    find . \( -name .git -o -name .venv -o -name .tox -o -name node_modules -o -name site-packages \) -prune -o "$@"
}

# Lists the files that build backends write again: metadata, version modules, and the C that Cython makes.
list_generated() {
    find_sources \( -name '*.egg-info' -o -name '*version*.py' -o -name '*version*.pyi' -o -name '*.pyx' \) -print |
        while read -r path; do
            case $path in
            *.pyx) ls -d "${path%pyx}c" "${path%pyx}cpp" 2>/dev/null || : ;;
            *) printf '%s\n' "$path" ;;
            esac
        done
}

# build_in_place COMMAND...
# Runs a build, and then puts back the generated files. Some projects track them, and they would come out as changes.
build_in_place() (
    # A source package has no tags to take its version from.
    if version=$(sed -n 's/^Version: *\([!-~]*\).*/\1/p' PKG-INFO 2>/dev/null | head -n 1 | grep .); then
        export SETUPTOOLS_SCM_PRETEND_VERSION="$version" PDM_BUILD_SCM_VERSION="$version"
    fi
    kept=$(mktemp) status=0
    list_generated | tar -cf "$kept" -T - 2>/dev/null || :
    before=$(ls -d ./*.egg-info ./*/*.egg-info 2>/dev/null) || :
    "$@" || status=$?
    # Nothing needs the copy of the metadata that setuptools leaves behind.
    for folder in ./*.egg-info ./*/*.egg-info; do
        case $before in *"$folder"*) ;; *) rm -rf "$folder" ;; esac
    done
    tar -xpf "$kept" 2>/dev/null || :
    rm "$kept"
    return $status
)
