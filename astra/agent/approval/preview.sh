# shellcheck shell=sh
# Usage: preview MARK MAX_BYTES EDITS FILE...
# Runs the shell code EDITS on copies of the workspace's files. For each file it then prints, each after a MARK,
# whether it exists, its old text and its new text. If that fails, it prints only the cause.
mark=$1 limit=$2 edits=$3
shift 3
copies=/dev/shm/astra-preview-$mark
trap 'rm -rf "$copies"' EXIT
mkdir "$copies" && cd "$copies" || exit

for file; do
    case $file in */*) mkdir -p "./${file%/*}" || exit ;; esac
    [ -e "/workspace/$file" ] || continue
    [ -f "/workspace/$file" ] || { echo "$file is not a regular file." && exit; }
    head -c "$limit" "/workspace/$file" >"./$file" || exit
    cmp -s "/workspace/$file" "./$file" || { echo "$file is too large." && exit; }
done
(eval "$edits" >/dev/null) 2>&1 || exit

for file; do
    if [ -e "/workspace/$file" ]; then
        printf '%syes%s' "$mark" "$mark"
        head -c "$limit" "/workspace/$file"
    else
        printf '%s%s' "$mark" "$mark"
    fi
    printf %s "$mark"
    cat "./$file"
done
