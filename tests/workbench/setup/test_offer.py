"""With no `--setup`."""

import json

import pytest

from astra.cancel import Cancel
from astra.events import Notice
from astra.frontends.evals.scripted_model import act
from astra.runtime.launch import launching
from astra.workbench import assemble
from astra.workbench.housekeeping import put_away


@pytest.fixture
def start(astra, engine, image, registry, monkeypatch):
    """Start a sandbox for a user who would give `answer`. Returns the questions, the warnings and what imports."""
    for name, value in registry.env.items():
        monkeypatch.setenv(name, value)
    registry.wheel("prices")

    def start(answer):
        events, questions = [], []
        with launching({"image": image}, astra.workspace, None, events.append) as launch:
            context = assemble.RunContext(
                launch.home, engine, launch.emit, confirm=lambda question: questions.append(question) or answer
            )
            workbench = assemble.assemble(context, launch.session, launch.settings)
            try:
                workbench.start(Cancel()).result()
                workbench.describe(Cancel())
                has_it = not workbench.execute("python -c 'import prices'", None, Cancel()).returncode
            finally:
                put_away(launch.home, workbench)
        return questions, [e.text for e in events if isinstance(e, Notice) and e.level == "warning"], has_it

    return start


@pytest.mark.parametrize("answer", [True, False])
def test_the_question_is_asked_once_for_a_workspace(astra, start, answer):
    astra.write({"requirements.txt": "prices\npytest\n"})

    (question,), warnings, has_it = start(answer)

    assert "needs prices, which" in question
    assert (has_it, len(warnings)) == (answer, 0 if answer else 1)
    assert start(not answer) == ([], warnings, answer)


def test_a_project_that_needs_only_what_the_image_has_is_asked_nothing(astra, start):
    astra.write({"pyproject.toml": "[dependency-groups]\ndev = ['pytest>=7']", "package.json": "{}"})

    assert start(True) == ([], [], False)


def test_setup_none_ends_the_warning(astra):
    astra.write({"package.json": json.dumps({"dependencies": {"adder": "1"}})})

    assert "lacks npm, adder" in astra.run(act("true")).err
    assert "lacks" not in astra.run(act("true"), flags=["--setup", "none"]).err
