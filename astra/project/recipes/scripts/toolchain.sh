# shellcheck shell=sh disable=SC2154
# Makes a toolchain from conda-forge. It runs as root, in a container that has seen nothing of any project.
# The downloads go in the working folder, which is a volume, and so is quicker to write than the container's own files.
export RATTLER_CACHE_DIR="$PWD/cache" PIP_NO_CACHE_DIR=1 PIP_ROOT_USER_ACTION=ignore

# rattler is the conda project's library for installing packages. The hashes are of its wheels for x86-64 and Arm64.
get_rattler() {
    echo 'py-rattler==0.30.0 \
        --hash=sha256:01f325df4a174af9f7ebdc286f2c8dcda71f9719d2c3a96c8d6768aa76714a6d \
        --hash=sha256:30b3a85d4b722cf4337834ccc6d614484de10ae95cb84e00582531f09147ed0a' >"$scratch/rattler.txt"
    python3 -m pip install --quiet --retries 2 --no-compile --only-binary :all: --target "$scratch/rattler" \
        -r "$scratch/rattler.txt"
}

create() {
    version=$(PYTHONPATH=$scratch/rattler python3 -c "$installer" "$prefix" "$@")
}

# expose PROGRAM...
# Only these come on PATH, so that the programs of the toolchain's own dependencies do not hide the image's.
expose() {
    mkdir -p "$folder/bin"
    ln -s "$@" "$folder/bin"
    PATH=$folder/bin:$PATH
    hash -r
}

# make_toolchain FOLDER LANGUAGE VERSIONS INSTALLER
# INSTALLER is the text of conda_install.py. The last line of output is the version that was made.
make_toolchain() {
    folder=$1 prefix=$1/$2 installer=$4
    get_rattler
    rm -rf "$folder"
    case $2 in
    python)
        create "python$3" pip
        expose "$prefix"/bin/python* "$prefix"/bin/pip*
        python3 --version
        ;;
    node)
        create "nodejs$3"
        expose "$prefix/bin/node" "$prefix"/bin/np[mx]
        node --version
        ;;
    rust)
        create "rust$3"
        expose "$prefix"/bin/cargo* "$prefix"/bin/rust*
        rustc --version
        ;;
    go)
        create "go-nocgo$3"
        expose "$prefix"/bin/go*
        # This build has cgo off, and names no C compiler.
        ! command -v gcc >/dev/null || printf '\nCGO_ENABLED=1\nCC=gcc\nCXX=g++\n' >>"$prefix/go/go.env"
        go version
        ;;
    java)
        create "openjdk$3"
        expose "$prefix"/bin/java* "$prefix"/bin/jar* "$prefix/bin/keytool"
        javac -version
        ;;
    dotnet)
        create "dotnet-sdk$3" dotnet-runtime dotnet-aspnetcore
        expose "$prefix/lib/dotnet/dotnet"
        dotnet --version
        ;;
    esac
    rm -rf "$prefix/share/doc" "$prefix/share/man"
    chmod -R a+rX,go-w "$folder"
    echo "$version"
}
