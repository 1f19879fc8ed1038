"""Listings whose order is an accident are the same, and every other difference still counts."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from astra.bundles.format.compare import Comparison
from astra.bundles.format.noise import TimeSpan

FILES = {"a", "a-1.py", "b.py", "my file", "01-x.sql", "Makefile", "src/c.py", ".", "./a", "./b.py"}
COMPARISON = Comparison(TimeSpan(0, 1), TimeSpan(0, 1), paths_among=lambda names, folders: names & FILES)


def differ(command, recorded, replayed):
    return COMPARISON.outputs(*(output.replace("|", "\n") + "\n" for output in (recorded, replayed)), command)


@pytest.mark.parametrize(
    ("command", "recorded", "replayed"),
    [
        ("rg -n x", "b.py:1:x|b.py:9:x|src/c.py:2:x", "src/c.py:2:x|b.py:1:x|b.py:9:x"),
        ("rg see", "a:see src/c.py|b.py:see src/c.py", "b.py:see src/c.py|a:see src/c.py"),
        ("cd lib && rg -l x 2>&1 | head -50", "my file|Makefile", "Makefile|my file"),
        ("rg -nC1 x", "a-1.py-1-p|a-1.py:2:x|--|b.py:1:x", "b.py:1:x|--|a-1.py-1-p|a-1.py:2:x"),
        ("rg -n --heading x", "a|1:x|2:x||b.py|7:x", "b.py|7:x||a|1:x|2:x"),
        ("LC_ALL=C grep -Ern x .", "./a:1:x|./b.py:1:x", "./b.py:1:x|./a:1:x"),
        ("grep -rh import .", "import b|import a", "import a|import b"),
        ("echo One; find . -type f; echo Two", "One|./a|./b.py|Two", "One|./b.py|./a|Two"),
        ("find . -name '*.o' -print -delete", "./x.o|./y.o", "./y.o|./x.o"),
        ("find . -type f | xargs wc -l", " 3 ./a| 1 ./b.py| 4 total", " 1 ./b.py| 3 ./a| 4 total"),
        ("git ls-files | xargs -n 9 rg x", "a:x|b.py:x", "b.py:x|a:x"),
        ("du -a", "4\t./a|8\t./b.py|12\t.", "8\t./b.py|4\t./a|12\t."),
        ("tar czvf /tmp/x.tgz .", "./a|./b.py", "./b.py|./a"),
        ("cp -rv . /tmp/x", "'./a' -> 'x'|'./b.py' -> 'y'", "'./b.py' -> 'y'|'./a' -> 'x'"),
    ],
)
def test_files_may_come_in_any_order(command, recorded, replayed):
    assert not differ(command, recorded, replayed)
    assert differ("cat listing", recorded, replayed)


@pytest.mark.parametrize(
    ("command", "recorded", "replayed"),
    [
        ("rg x", "a:x1|a:x2|b.py:x", "b.py:x|a:x2|a:x1"),
        ("rg x", "a:x|b.py:x", "b.py:x|a:x|a:x"),
        ("rg x", "a:x|b.py:y", "b.py:x|a:y"),
        ("rg -n --heading x", "a|1:x||b.py|2:x", "b.py|1:x||a|2:x"),
        ("rg x b.py", "first: x|second: x", "second: x|first: x"),
        ("rg --sort modified -l x", "a|b.py", "b.py|a"),
        ("find . 2>&1 |\n sort -r", "./a|./b.py", "./b.py|./a"),
        ("grep x a b.py", "a:x|b.py:x", "b.py:x|a:x"),
        ("ls -t", "a|b.py", "b.py|a"),
        ("echo find; ./list", "a|b.py", "b.py|a"),
        ("rg -l x; echo Two; rg -l y", "a|Two|b.py", "b.py|Two|a"),
        ("find . -name a; ./run", "./a|start|stop", "./a|stop|start"),
        ("grep -rh x .; ./run", "x|start|stop", "x|stop|start"),
    ],
)
def test_a_real_difference_is_not_taken_for_order(command, recorded, replayed):
    assert differ(command, recorded, replayed)


@given(st.permutations(sorted(FILES)), st.sampled_from(sorted(FILES)))
def test_the_diff_shows_only_the_changed_match_whatever_the_order(shuffled, changed):
    recorded = "|".join(f"{name}:1:x" for name in sorted(FILES))
    replayed = "|".join(f"{name}:1:{'y' if name == changed else 'x'}" for name in shuffled)
    shown = [line for line in differ("rg -n .", recorded, replayed) if line[0] in "+-"]
    assert shown == [f"- {changed}:1:x", f"+ {changed}:1:y"]
