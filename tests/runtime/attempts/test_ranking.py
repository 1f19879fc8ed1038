from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from astra.info import AttemptInfo
from astra.models.endpoint import Endpoint, NoKeyError
from astra.project.checks.check import Check
from astra.project.checks.failures import CheckOutcome, read_outcome
from astra.project.checks.reports.report import Report
from astra.runtime.attempts import entrants, ranking
from astra.runtime.attempts.new_tests import count_passed
from astra.runtime.launch import launching

OUTPUTS = Path(__file__).parents[2] / "project/checks/outputs"


@given(st.integers(0, 4).flatmap(lambda n: st.lists(st.lists(st.integers(0, 3), min_size=n, max_size=n), min_size=1)))
def test_the_runs_that_are_skipped_never_change_the_winner(failures):
    tied, suites, made = [AttemptInfo(number=at) for at in range(len(failures))], [3] * len(failures[0]), []

    def run(attempt, suite):
        made.append((attempt.number, suite))
        return failures[attempt.number][suite]

    winner = ranking.by_new_tests(tied, suites, run)

    assert winner.number == min(range(len(failures)), key=lambda at: sum(failures[at]))
    assert len(made) == len(set(made))
    assert any(failures[0]) or len(made) == len(suites)


def test_the_order_of_verdicts():
    best_first = [("passed", 0, 9), ("no_new_failures", 0, 8), ("weakened", 5, 7), ("failed", 4, 6)]
    best_first += [("LimitsExceeded", 1, 5), ("unchanged", 0, 0), ("ModelError", 3, 0)]
    attempts = [AttemptInfo(number=1, verdict=verdict, exit_code=code, files=n) for verdict, code, n in best_first]

    for at, attempt in enumerate(attempts):
        assert ranking.leaders(attempts[at:][::-1]) == [attempt]


@pytest.mark.parametrize(
    "best_first",
    [[(12, 10), (3, 0)], [(7, 5), (12, 10), (2, 0)], [(2, 0), (4, 1)], [(10, 10), (51, 50)], [(3, 0), (9, 9)]],
)
def test_tests_do_not_make_a_change_larger_unless_they_are_all_of_one(best_first):
    attempts = [AttemptInfo(number=1, files=1, added=lines, test_lines=tests) for lines, tests in best_first]
    assert ranking.leaders(attempts[::-1]) == attempts


@pytest.mark.parametrize(
    ("report", "passed"),
    [
        (Report(failing=["t.py::test_a[1]"], passing=["t.py::test_a[2]", "t.py::test_b", "t.py::test_old"]), 1),
        (Report(failing=["test_a (t.Case)"], n_passed=9, is_complete=True), 2),
        (Report(failing=["test_a (t.Case)"], n_passed=9), 0),
    ],
)
def test_only_new_tests_that_are_known_to_pass_count(report, passed):
    assert count_passed(["test_a", "test_b", "test_c"], [CheckOutcome("failed", report)]) == passed


@pytest.mark.parametrize("name", ["unittest-import.txt", "pytest-collection-continued.txt"])
def test_no_test_passes_in_a_file_that_cannot_be_imported(name):
    outcome = read_outcome(Check("custom", "", "", ""), 1, (OUTPUTS / name).read_text())
    assert count_passed(["test_new"], [outcome]) == 0


def test_the_models_take_turns_and_a_key_goes_only_to_its_own_service(tmp_path):
    with launching({}, tmp_path, None, print) as launch:
        gateway = Endpoint("a", "https://gateway.example/v1", "secret")
        chosen = entrants.endpoints(launch, gateway, entrants.model_names("a, ollama/b,"), 3)
        assert [(each.name, each.key) for each in chosen] == [("a", "secret"), ("ollama/b", None), ("a", "secret")]
        with pytest.raises(NoKeyError):
            entrants.endpoints(launch, chosen[1], ["openai/c"], 2)
