import math

from hypothesis import given
from hypothesis import strategies as st

from astra.cancel import Cancel
from astra.events import ModelRetry
from astra.runtime.ledger import Ledger
from astra.runtime.meter import Meter


@given(st.floats(0.01, 5), st.floats(0.05, 1), st.lists(st.sampled_from("abcdefgh"), max_size=300))
def test_calls_under_way_pass_the_cap_by_less_than_one(cap, price, turns):
    ledger, calling = Ledger(cap), set()
    for task in turns:
        if task in calling:
            calling.remove(task)
            ledger.charge(task, price, True)
        elif not ledger.admit(task, 1):
            calling.add(task)
        else:
            assert calling or ledger.totals().budget_exhausted, "A task waits for nobody."
        assert ledger.totals().spent + len(calling) * price < cap + price + 1e-6


def test_without_a_cap_or_a_price_nobody_waits():
    free, unpriced = Ledger(0), Ledger(1)
    unpriced.charge("a", None, True)
    assert not any(ledger.admit(task, 1) for ledger in (free, unpriced) for task in "abc")
    assert unpriced.totals().unpriced


def test_a_task_that_dies_in_a_call_frees_its_place():
    ledger = Ledger(1)
    assert ledger.admit("a", 1) == 0 < ledger.admit("b", 1)
    ledger.release("a")
    assert ledger.admit("b", 1) == 0
    ledger.charge("b", 1, True)
    assert ledger.admit("b", 2) == math.inf


def test_only_a_rate_limit_holds_up_the_others():
    class Hurried(Cancel):
        def sleep(self, seconds):
            pass

    ledger = Ledger(0)
    Meter("a", ledger, Hurried(), "Spent.")(ModelRetry("It broke off.", 1, 600))
    assert ledger.admit("b", 1) == 0
    Meter("a", ledger, Hurried(), "Spent.")(ModelRetry("Too many.", 1, 600, rate_limited=True))
    assert ledger.admit("b", 2) > 500


def test_a_cheap_models_price_does_not_let_a_dear_one_pass_the_cap():
    ledger = Ledger(10)
    ledger.charge("a", 0.01, True, "cheap")
    assert [bool(ledger.admit(task, 1, "dear")) for task in "bcd"] == [False, True, True]
    ledger.charge("b", 6, True, "dear")
    assert [bool(ledger.admit(task, 1, "dear")) for task in "cd"] == [False, True]
