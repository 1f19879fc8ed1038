"""The sandbox's decisions that need no engine."""

import itertools

from hypothesis import given
from hypothesis import strategies as st

from astra.base.redaction import Redactor
from astra.sandbox.changes.listing import compare
from astra.sandbox.exec.output import Output
from astra.sandbox.exec.processes import ActionStart, Process, jobs, started_by

INIT, RUNNER, SHELL = Process(1, 0, 1, 0), Process(7, 0, 7, 1), Process(30, 7, 30, 8)
EARLIER_JOB = Process(20, 1, 19, 5)
ACTION = ActionStart(SHELL, tick=10, newest_pid=40)


@given(st.lists(st.tuples(st.integers(0, 99), st.booleans(), st.booleans()), max_size=30))
def test_however_an_action_detaches_it_is_caught_and_other_jobs_are_not(forks):
    family = [(SHELL, True), (EARLIER_JOB, False)]
    for pid, (choice, orphaned, new_session) in enumerate(forks, 41):
        parent, is_actions = family[choice % len(family)]
        if not is_actions and (orphaned or parent.session != EARLIER_JOB.session):
            # A job's new child that cuts both of its ties cannot be told from the action's.
            orphaned, new_session = parent.session == EARLIER_JOB.session, False
        family.append(
            (Process(pid, 1 if orphaned else parent.pid, pid if new_session else parent.session, 10), is_actions)
        )
    table = [INIT, RUNNER, *(process for process, _ in family)]
    assert set(started_by(ACTION, table)) == {process for process, is_actions in family if is_actions}


def test_pids_that_wrap_around_are_still_new():
    wrapped = Process(3, 1, 3, 11)
    assert started_by(ACTION, [INIT, RUNNER, EARLIER_JOB, wrapped]) == [wrapped]


def test_astras_own_processes_are_no_jobs():
    lifeline, drain = Process(6, 1, 1, 0), Process(25, 1, 7, 6)
    assert jobs([INIT, lifeline, RUNNER, SHELL, drain, EARLIER_JOB]) == [EARLIER_JOB]


def in_pieces(data, cuts):
    ends = [0, *sorted(cut % (len(data) + 1) for cut in cuts), len(data)]
    return [data[start:end] for start, end in itertools.pairwise(ends)]


cuts = st.lists(st.integers(0, 999), max_size=8)


@given(st.text(st.characters(codec="utf-8", exclude_characters="\r\x1b"), max_size=150), cuts)
def test_output_is_the_same_however_it_arrives(text, cuts):
    shown = []
    output = Output(100, shown.append, Redactor())
    for piece in in_pieces(text.encode(), cuts):
        output.feed(piece)
    whole = output.finish()
    assert "".join(shown) == text
    assert whole == text if len(text) <= 100 else whole.startswith(text[:50]) and whole.endswith(f"]\n{text[-50:]}")


@given(st.lists(st.sampled_from(["abcabcab", "abcabcabXY", "abc", "b", "é", " "]), max_size=12).map("".join), cuts)
def test_no_secret_slips_between_pieces(text, cuts):
    redactor = Redactor({"A": "abcabcab", "B": "abcabcabXY", "short": "abc"})
    strike = redactor.stream()
    streamed = b"".join(strike(piece, False) for piece in in_pieces(text.encode(), cuts)) + strike(b"", True)
    assert streamed.decode() == redactor(text)
    assert "abcabcab" not in redactor(text)


def test_a_renamed_folder_brings_its_old_files_along():
    before = {b"/": b"1 1 0 d:0:0", b"/a": b"1 1 0 d:0:0", b"/a/f": b"1 1 5 -:0:0", b"/etc/passwd": b"1 1 9 -:0:0"}
    after = {b"/b": b"7 1 0 d:0:0", b"/b/f": b"1 1 5 -:0:0", b"/etc/passwd": b"4 4 20 -:0:0"}
    delta = compare(before | {b"/": b"1 1 0 d:0:0"}, after | {b"/": b"7 7 0 d:0:0"}, since=b"5")
    assert ({b"/b", b"/b/f"} <= set(delta.written), delta.deleted) == (True, [b"/a", b"/a/f"])
    assert not compare(before, before | {b"/etc/passwd": b"4 4 20 -:0:0"}, since=b"5")
