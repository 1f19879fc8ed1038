#!/bin/sh
# filter.sh clean|smudge lfs|one-way|other PATH
# Stands in for the user's git filters in the sandbox. It lies in the export, beside the files that it reads.
# An LFS file is stored as a pointer. A changed file under any other filter is stored as a placeholder, which works
# like a pointer for `git stash`, and which the pre-commit hook and the host keep out of commits.
# A one-way filter changes a file only on its way into git, so its stored form is fit to work on.
PATH=/usr/local/bin:/usr/bin:/bin:$PATH
exported=${0%/*} kind=$2 path=$3
version=astra-unfiltered
[ "$kind" != lfs ] || version=https://git-lfs.github.com/spec/v1
own=$(git rev-parse --git-common-dir)/lfs || exit
[ -d "$own/tmp" ] || mkdir -p "$own/tmp" || exit
input=$own/tmp/astra-$$
trap 'rm -f "$input" "$input.stored"' EXIT
cat >"$input" || exit

# Sets `oid` to the hash of the standard input.
digest() { oid=$(sha256sum) && oid=${oid%% *}; }

# Succeeds if the file is a pointer or a placeholder, and sets `oid` to what it names.
is_pointer() {
    [ "$(wc -c <"$1")" -lt 1024 ] && { read -r first && read -r oid; } <"$1" &&
        [ "$first" = "version $version" ] && oid=${oid#oid sha256:} && [ ${#oid} = 64 ]
}

# Succeeds if a store has the object `oid`. Sets `object` to its file, or to where it belongs in the sandbox's store.
find_object() {
    rest=${oid#??}
    for object in "$exported/lfs" "$own"; do
        object=$object/objects/${oid%"$rest"}/${rest%"${rest#??}"}/$oid
        [ ! -f "$object" ] || return 0
    done
    return 1
}

# Sets `by_path` and `by_blob` to where the export would have the user's file, whose stored form is in the file $1.
find_users_file() {
    by_path=$(printf %s "$path" | sha256sum) && by_path=$exported/plain/${by_path%% *} &&
        by_blob=$exported/plain/$(git hash-object --stdin <"$1")
}

# If the input is what `smudge` gives for the index's or HEAD's blob, without the true filter, prints that blob.
print_if_unchanged() {
    for revision in :0: :2: HEAD:; do
        git cat-file blob "$revision$path" >"$input.stored" 2>/dev/null || continue
        if is_pointer "$input.stored" && find_object; then
            if [ "$kind" = lfs ]; then return 1; else continue; fi
        fi
        find_users_file "$input.stored" || exit
        for known in "$by_path" "$by_blob" "$input.stored" "$exported/absent"; do
            ! cmp -s "$input" "$known" || { cat "$input.stored" && exit; } || exit
        done
        return 1
    done
}

clean() {
    if [ "$kind" = lfs ] && { [ ! -s "$input" ] || is_pointer "$input"; }; then
        cat "$input"
        return
    fi
    if [ "$kind" != lfs ] || [ -e "$own/astra-kept" ]; then print_if_unchanged; fi
    [ "$kind" = lfs ] || : >"$own/astra-unfiltered"
    size=$(wc -c <"$input") && digest <"$input" || return
    find_object || { mkdir -p "${object%/*}" && mv "$input" "$object"; } || return
    printf 'version %s\noid sha256:%s\nsize %d\n' "$version" "$oid" "$size"
}

# git has removed the file by now, so failing would lose it. Where the wanted version is unknown, the user's stays.
smudge() {
    if is_pointer "$input"; then
        ! find_object || { cat "$object" && exit; } || exit
    elif [ "$kind" = lfs ]; then
        cat "$input"
        return
    fi
    find_users_file "$input" || return
    for known in "$by_path" "$by_blob" "$input"; do
        [ ! -f "$known" ] || break
    done
    if [ "$known" = "$input" ] && [ "$kind" = lfs ]; then
        printf '%s is left as a pointer: the user has not fetched its LFS object.\n' "$path" >&2
    elif [ "$known" = "$input" ]; then
        [ "$kind" = one-way ] || [ ! -s "$input" ] || known=$exported/absent
    elif [ ! -f "$by_blob" ]; then
        : >"$own/astra-kept"
        printf "%s keeps the user's content: this version of it cannot be had in the sandbox.\n" "$path" >&2
    fi
    cat "$known"
}

if [ "$1" = clean ]; then clean; else smudge; fi
