import re

from hypothesis import given
from hypothesis import strategies as st

from astra.agent.approval.preview import diff

LINES = st.lists(st.sampled_from(["a", "b", "", "-- c", "@@", "d\x0ce"]), max_size=12)


@given(LINES, LINES, LINES, LINES)
def test_the_diff_turns_the_old_text_into_the_new(start, removed, added, end):
    old, new = [*start, *removed, *end], [*start, *added, *end]
    made, at = [], 0
    for line in diff(*("".join(f"{line}\n" for line in lines) for lines in (old, new))):
        if hunk := re.match(r"@@ -(\d+)(,0)?", line):
            first = int(hunk[1]) - (not hunk[2])
            made, at = made + old[at:first], first
            continue
        if line[0] != "+":
            assert old[at] == line[1:]
            at += 1
        made += [] if line[0] == "-" else [line[1:]]
    assert made + old[at:] == new


def test_line_ends_show_only_where_they_change():
    assert diff("a\r\n", "b\r\n")[1:] == ["-a", "+b"]
    assert diff("a\r\n", "a\n")[1:] == ["-a\r", "+a"]
    assert diff("a\n", "a")[1:] == ["-a", "+a", "\\ No newline at end of file"]
