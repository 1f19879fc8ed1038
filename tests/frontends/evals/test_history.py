"""History, baselines and comparisons, on runs that are made up."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from astra.frontends.evals.figures import wilson
from astra.frontends.evals.records import CaseResult, EvalRun, Records
from astra.info import Cost

OUTCOMES = {"+": "passed", "-": "failed", "!": "error"}


def stored(marks, kind="live", names="abcdefgh", digest="1"):
    spent = {"steps": 4, "seconds": 2.5, "cost": Cost(usd=0.5, source="reported", reported_usd=0.5)}
    results = [
        CaseResult(case=name, digest=digest, outcome=OUTCOMES[mark], **spent)
        for name, mark in zip(names, marks, strict=False)
    ]
    Records().save(run := EvalRun(kind=kind, model="m\x1b[2J", planned=len(marks), results=results))
    return run.id


def test_wilson_gives_the_known_values():
    assert wilson(81, 263) == (0.2553, 0.3662)
    assert wilson(0, 20) == (0, 0.1611)
    assert wilson(1, 29) == (0.0061, 0.1718)


@given(st.integers(0, 500), st.integers(0, 500))
def test_wilson_holds_the_rate(passed, failed):
    if judged := passed + failed:
        low, high = wilson(passed, judged)
        assert 0 <= low <= passed / judged <= high <= 1


def test_history_and_show(astra_eval):
    assert astra_eval("history", "--json").json == []
    first, second = stored("+++-!"), stored("+", "scripted")
    listing = astra_eval("history", "--json").json
    assert [(run["id"], run["scripted"]) for run in listing] == [(second, True), (first, False)]
    shown = astra_eval("show", first[:7]).out
    for part in ("3/4, 75% (95% interval 30% to 95%)", "$2.50", "4.0 a trial", "2.5 s", "1 of 5 trials"):
        assert part in shown
    assert "\x1b" not in shown + astra_eval("history").out
    assert "Scripted" in astra_eval("show", "last").out


def test_a_damaged_record_is_named_and_hides_no_other(astra_eval, home):
    good = stored("+")
    (home / "evals/newer.json").write_text('{"format": "astra-eval-2", "kind": "live", "model": "m"}')
    finished = astra_eval("history")
    assert (finished.code, good in finished.out, "newer.json" in finished.err) == (0, True, True)
    assert astra_eval("show", "newer").code == 2


@pytest.mark.parametrize(
    ("kind", "before", "after", "flags", "code"),
    [
        ("live", "++--", "+++-", (), 0),
        ("live", "++--", "+---", (), 1),
        ("live", "++--", "+---", ("--tolerance", 25), 0),
        ("live", "++--", "-+-+", (), 0),
        ("scripted", "++--", "-+-+", ("--tolerance", 50), 1),
        ("live", "++--", "!+--", (), 3),
        ("live", "++--", "!---", (), 1),
        ("live", "++", "++--", (), 0),
    ],
)
def test_compare(astra_eval, kind, before, after, flags, code):
    assert astra_eval("baseline", "set", stored(before, kind)).code == 0
    run = stored(after, kind)
    text, data = astra_eval("compare", run, *flags), astra_eval("compare", run, "--json", *flags)
    assert (text.code, data.code) == (code, code)
    assert data.json["regressed"] == ("Regressed" in text.out) == (code == 1)


def test_more_trials_of_a_case_give_it_no_more_weight(astra_eval):
    finished = astra_eval("compare", stored("+---", names="abbb"), "--against", stored("+-"), "--json")
    assert (finished.code, finished.json["change"]) == (0, 0)


def test_unlike_runs_are_never_compared(astra_eval):
    scripted, live = stored("++", "scripted"), stored("--")
    astra_eval("baseline", "set", scripted)
    assert "Live runs have no baseline" in astra_eval("compare", live).err
    assert "measure different things" in astra_eval("compare", live, "--against", scripted).err
    assert "No case was judged in both" in astra_eval("compare", live, "--against", stored("++", digest="2")).err
    astra_eval("baseline", "set", live)
    assert [run["id"] for run in astra_eval("baseline", "show", "--json").json] == [scripted, live]


def test_a_run_with_errors_is_no_baseline(astra_eval):
    assert astra_eval("baseline", "set", stored("+!")).code == 2
    assert astra_eval("baseline", "show", "--json").json == []


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["-c", "rust-*"], "No case matches"),
        (["-c", "py-*", "live"], "after the command"),
        (["live"], "No model is set"),
        (["self", "--trials", 0], "--trials"),
        (["show", "../config"], "There is no evaluation"),
        (["compare", "last"], "There is no evaluation"),
    ],
)
def test_bad_usage(astra_eval, words, said):
    finished = astra_eval(*words)
    assert (finished.code, said in finished.err) == (2, True)
