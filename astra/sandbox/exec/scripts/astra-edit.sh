#!/bin/sh
# astra-edit [--all | --overwrite] FILE: makes the edits on standard input, all or none, and prints the diff.
# agent/approval/steps.py lists the programs that this script starts.
usage="usage: astra-edit [--all | --overwrite] FILE <<'EOF'
<<<<<<< SEARCH
the exact old text, or nothing to create the file
=======
the new text
>>>>>>> REPLACE
EOF
Or, for any text, leave out the markers, and put - before each old line and then + before each new line."
fail() {
    printf 'astra-edit: %s\n' "$1" >&2
    exit "${2:-1}"
}
case $#$1 in
    2--all | 2--overwrite) option=$1 && shift ;;
    1?*) option= ;;
    *) fail "$usage" 2 ;;
esac
file=$1
case $file in
    '' | */) fail "'$file' is not a file's name." ;;
    \~/*) fail "A quoted ~ is not the home folder. Give an absolute path, such as $HOME${file#?}." ;;
    /*) path=$file ;;
    *) path=./$file ;;
esac

work=/dev/shm/astra-edit-$$
mkdir "$work" || exit
trap 'rm -rf "$work"' EXIT
existed=
if [ -e "$path" ]; then
    [ -f "$path" ] || fail "$file is not a regular file."
    [ -w "$path" ] || fail "$file is read-only."
    existed=yes
    cat <"$path" || exit
fi >"$work/old"
if [ "$option" != --overwrite ]; then
    tr -d '\000' <"$work/old" >"$work/text" || exit
    cmp -s "$work/old" "$work/text" || fail "$file is binary, or is UTF-16 text."
fi
echo >>"$work/text" || exit # The added line shows awk whether the file ended with a newline.

# shellcheck disable=SC2016
LC_ALL=C USAGE=$usage FILE=$file awk -v work="$work" -v option="$option" -v existed="$existed" '
function fail(message) { print "astra-edit: " message | "cat >&2"; close("cat >&2"); failed = 1; exit 1 }
function refuse(cause, remedy) { fail("edit " edits " " cause ", so the file is unchanged. " remedy) }
function ambiguous() {
    fail("line " NR " of the input may be a marker or text, so the file is unchanged. " \
        "Leave out the markers, and put - before each old line and then + before each new line.")
}

# Joining by halves keeps a large text from being copied once for each of its parts.
function join(parts, from, to, glue,   middle) {
    if (from >= to) return from == to ? parts[from] "" : ""
    middle = int((from + to) / 2)
    return join(parts, from, middle, glue) glue join(parts, middle + 1, to, glue)
}
# Replaces every occurrence, and counts them in `replacements`. It works on a window, for the same reason.
function replaced(whole, old, new,   size, total, step, from, window, at, done, parts, count) {
    size = length(old); total = length(whole); step = size + 2048; replacements = 0; window = ""
    for (from = 1; from <= total; from += step) {
        window = window substr(whole, from, step)
        for (done = ""; (at = index(window, old)); replacements++) {
            done = done substr(window, 1, at - 1) new
            window = substr(window, at + size)
        }
        at = length(window) > size ? length(window) - size : 0
        parts[++count] = done substr(window, 1, at)
        window = substr(window, at + 1)
    }
    return join(parts, 1, count + 0, "") window
}
function line_at(position,   parts) { return split(substr(text, 1, position - 1) ".", parts, "\n") }
function starts_a_line(block) { return index("\n" text, "\n" block) || index(text, "\357\273\277" block) == 1 }
function crlf(block) { return index(block, "\r") ? block : replaced(block, "\n", "\r\n") }

# Text with plain newlines stands for CRLF in a file that has no other line ending, or that matches it only so.
function means_crlf(old) {
    if (index(old, "\r") || !index(text, "\r\n")) return 0
    return !index(text, old) || !index(replaced(text, "\r\n", ""), "\n")
}

function squeezed(line) { line = substr(line, 1, 400); gsub(/[ \t\r]/, "", line); return line "" }
# Returns the line at which the wanted lines fit best. If none of them is in the file whole, a part of one has to do.
function closest(wanted, size, count,   place, first, votes, i, key, start, best, most, run) {
    for (i = size; i >= 1; i--) if ((key = squeezed(wanted[i])) != "") place[first = key] = i
    for (i = 1; i <= count; i++) {
        if ((key = squeezed(lines[i])) in place) {
            start = i >= place[key] ? i - place[key] + 1 : 1
            if (++votes[start] > most) { most = votes[start]; best = start }
        } else while (!most && run < length(first) && index(key, substr(first, 1, run + 1))) { run++; best = i }
    }
    return most || run >= 6 || run == length(first) ? best : 0
}
function hint(old,   wanted, size, count, start, same, from, i, shown) {
    size = split(old, wanted, "\n"); count = split(text, lines, "\n")
    if (size > 1 && wanted[size] == "") size--
    if (!(start = closest(wanted, size, count))) return "Nothing in the file is close to it. Look at the file again."
    for (same = 0; same < size && squeezed(lines[start + same]) == squeezed(wanted[same + 1]); same++) continue
    from = same < size && same > 15 ? start + same - 15 : start
    for (i = from; i < start + size && i <= count && i < from + 30; i++) shown = shown "\n" i ": " substr(lines[i], 1, 400)
    return (same == size ? "Only its whitespace differs from:" : "The closest text differs at line " (start + same) ":") shown
}

function create(new) {
    if (text != "") refuse("has nothing to search for", "Give the old text, or replace the whole file with --overwrite.")
    text = new
}
function replace(old, new, deletes_lines,   newline, at, from, next_at, places, found) {
    if (!existed && edits == 1) fail(ENVIRON["FILE"] " does not exist. To create it, give no old text.")
    newline = "\n"
    if (means_crlf(old)) { old = crlf(old); new = crlf(new); newline = "\r\n" }
    if (!(at = index(text, old))) refuse("matches nothing", hint(old))
    if (option == "--all") { text = replaced(text, old, new); changes += replacements; return }
    if (deletes_lines && starts_a_line(old newline)) at = index(text, old = old newline) # They leave no gap.
    for (from = at; found < 8 && (next_at = index(substr(text, from + 1), old)); found++) {
        from += next_at
        places = places ", " line_at(from)
    }
    if (found) refuse("matches at lines " line_at(at) places (found == 8 ? " or more" : ""), \
        "Add a nearby line to it, or replace every occurrence with --all.")
    text = substr(text, 1, at - 1) new substr(text, at + length(old))
    changes++
}
# Makes the edit whose lines have been collected. No newline follows the last line of the old or the new text.
function edit(   old, new) {
    edits++
    old = join(olds, 1, old_count, "\n"); new = join(news, 1, new_count, "\n")
    if (old == "") create(new (new_count && !(signed && old_count) ? "\n" : ""))
    else if (option == "--overwrite") refuse("has old text", "With --overwrite, give only the new text.")
    else replace(old, new, signed ? !new_count : new == "")
    lines_given += old_count + new_count
    old_count = new_count = 0
}

BEGIN {
    while ((getline line < (work "/text")) > 0) lines[++count] = line
    text = join(lines, 1, count, "\n")
    old_count = new_count = 0
}
NR == 1 { signed = ($0 ~ /^[-+]/) }
signed {
    sign = substr($0, 1, 1)
    if (sign == "-" && new_count) edit()
    if (sign == "-") olds[++old_count] = substr($0, 2)
    else if (sign == "+") news[++new_count] = substr($0, 2)
    else fail("line " NR " of the input starts with neither - nor +, so the file is unchanged.")
    next
}
{ sub(/\r$/, "") }
/^<<<<<<< SEARCH *$/ { if (part != "") ambiguous(); part = "old"; next }
/^======= *$/ { if (part != "old") ambiguous(); part = "new"; next }
/^>>>>>>> REPLACE *$/ { if (part != "new") ambiguous(); part = ""; edit(); next }
part == "old" { olds[++old_count] = $0 }
part == "new" { news[++new_count] = $0 }
END {
    if (failed) exit 1
    if (signed) edit()
    if (part != "" || !edits) fail(ENVIRON["USAGE"])
    printf "%s", text > (work "/new")
    # A diff would only repeat a whole new file, and can take minutes for a very large edit.
    if (!changes) print (existed ? "Wrote " : "Created ") ENVIRON["FILE"] "." > (work "/summary")
    else if (changes > 200 || lines_given > 2000) print "Edited " ENVIRON["FILE"] ". Replacements: " changes "." > (work "/summary")
}' || exit

# Writing in place keeps the file's mode, owner and links.
[ -d "${path%/*}/" ] || mkdir -p "${path%/*}" || exit
if ! cat "$work/new" >"$path"; then
    if [ -n "$existed" ]; then cat "$work/old" >"$path"; else rm -f "$path"; fi
    fail "$file could not be written."
fi
if [ -e "$work/summary" ]; then
    cat "$work/summary"
elif cmp -s "$work/old" "$work/new"; then
    printf '%s is unchanged, because the new text is the same as the old.\n' "$file"
elif command -v diff >/dev/null; then
    diff -u -L "a/$file" -L "b/$file" "$work/old" "$work/new"
else
    printf 'Edited %s.\n' "$file"
fi
exit 0
