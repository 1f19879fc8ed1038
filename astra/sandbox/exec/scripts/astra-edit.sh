#!/bin/sh
# astra-edit FILE: makes the SEARCH/REPLACE edits on standard input, all or none, and prints the diff.
# It needs only awk. A file with CRLF line endings keeps them.
usage="usage: astra-edit FILE <<'EOF'
<<<<<<< SEARCH
the exact old text
=======
the new text
>>>>>>> REPLACE
EOF"
fail() {
    printf 'astra-edit: %s\n' "$1" >&2
    exit "${2:-1}"
}
[ $# = 1 ] || fail "$usage" 2
[ -f "$1" ] || fail "$1 is not a file. Make new files with cat."
[ -w "$1" ] || fail "$1 is read-only."
# shellcheck disable=SC2094
tr -d '\000' <"$1" | cmp -s - "$(printf %s "$1" | sed 's|^-|./-|')" || fail "$1 is binary."
work=/dev/shm/astra-edit-$$
mkdir "$work" || exit
trap 'rm -rf "$work"' EXIT
# The added line shows awk whether the file ended with a newline.
{ cat <"$1" && echo; } >"$work/old" || exit

# shellcheck disable=SC2016
LC_ALL=C USAGE=$usage awk -v work="$work" '
function fail(message) { print "astra-edit: " message | "cat >&2"; failed = 1; exit 1 }
function trim(line) { gsub(/^[ \t]+|[ \t\r]+$/, "", line); return line }
function line_at(position,   before) { before = substr(text, 1, position - 1); return gsub(/\n/, "", before) + 1 }
function crlf(block) { gsub(/\n/, "\r\n", block); return block }
function join(from, to,   middle) {
    if (from == to) return lines[from]
    middle = int((from + to) / 2)
    return join(from, middle) "\n" join(middle + 1, to)
}
function hint(old,   wanted, size, i, j, best, best_run, shown) {
    size = split(old, wanted, "\n"); count = split(text, lines, "\n")
    for (i = 1; i <= count; i++) {
        for (j = 0; j < size && i + j <= count && trim(lines[i + j]) == trim(wanted[j + 1]); j++);
        if (j > best_run) { best = i; best_run = j }
    }
    if (!best) return " Its first line is nowhere in the file. Look at the file again."
    for (i = best; i < best + size && i <= count && i < best + 30; i++) shown = shown "\n" i ": " lines[i]
    return (best_run == size ? " Only its whitespace differs from:" : " The closest text is:") shown
}
function edit(old, new,   at, from, next_at, places, found) {
    edits++
    if (old == "") fail("edit " edits " has nothing to search for.")
    if (new == "" && index(text, old "\n") + index(text, crlf(old "\n"))) old = old "\n" # Deleted lines leave no gap.
    if (index(text, crlf(old)) && (old ~ /\n/ ? !index(text, old) : index(text, "\r\n"))) { old = crlf(old); new = crlf(new) }
    if (!(at = index(text, old))) fail("edit " edits " matches nothing, so the file is unchanged." hint(old))
    for (from = at; found < 8 && (next_at = index(substr(text, from + 1), old)); found++) places = places ", " line_at(from += next_at)
    if (found) fail("edit " edits " matches at lines " line_at(at) places ", so the file is unchanged. Add a nearby line to it.")
    text = substr(text, 1, at - 1) new substr(text, at + length(old))
}
BEGIN { while ((getline line < (work "/old")) > 0) lines[++count] = line; text = join(1, count) }
{ sub(/\r$/, "") }
part == "" { if (/^<<<<<<< SEARCH *$/) { part = "old"; old = new = gap = "" }; next }
part == "old" && /^======= *$/ { part = "new"; gap = ""; next }
part == "new" && /^>>>>>>> REPLACE *$/ { edit(old, new); part = ""; next }
{ if (part == "old") old = old gap $0; else new = new gap $0; gap = "\n" }
END {
    if (failed) exit 1
    if (part != "" || !edits) fail(ENVIRON["USAGE"])
    printf "%s", text > (work "/new")
}' || exit

cat <"$1" >"$work/old"
cat "$work/new" >"$1" || exit
if command -v diff >/dev/null; then
    diff -u -L "a/$1" -L "b/$1" "$work/old" "$work/new"
else
    echo "Edited $1."
fi
exit 0
