"""What the model is told must work, and must be true of its run."""

import re

import pytest

from astra.agent.briefing import system_message
from astra.frontends.evals.scripted_model import act
from tests.agent.test_on_fake_container import run_task
from tests.driver import SUBMIT


@pytest.mark.usefixtures("fake_containers")
def test_the_submission_that_is_taught_keeps_any_report(folder):
    taught = re.search(r"```bash\n(echo COMPLETE.*?)\n```", system_message("text").content, re.DOTALL)[1]
    report = 'It costs $5, "really".\nEOF\nRun `touch ran`:\n```bash\n$(touch ran)\n```'
    end, _ = run_task(folder, act(taught.replace("What you submit.", report)))
    assert (end.info.submission, list(folder.iterdir())) == (f"{report}\n", [])


def test_the_rules_fit_the_run(astra):
    bare = astra.run(flags=["--timeout", 0]).seen(0)
    astra.commit({"a.txt": "a\n"})
    astra.write({".env": "A=1\n"})
    full = astra.run(flags=["--verify", "make test"]).seen(0)
    for words in (
        "no remote",
        "look empty",
        "check is `make test`",
        "after 60 s, unless you ask for more: up to 900 s",
    ):
        assert (words in bare, words in full) == (False, True), words


def test_a_subfolder_of_a_repository_has_no_remote_either(astra):
    astra.commit({"app/a.txt": "a\n"})
    assert "no remote" in astra.run(flags=["-C", astra.workspace / "app"]).seen(0)


@pytest.mark.usefixtures("fake_containers")
def test_the_check_that_is_named_can_import_the_project(folder):
    (folder / "tests").mkdir()
    (folder / "tests/test_calc.py").write_text("import calc\n")
    _, requests = run_task(folder, SUBMIT)
    assert "check is `python3 -m pytest`" in str(requests[0])
