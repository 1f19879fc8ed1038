import dataclasses
import inspect
import json
import re
from pathlib import Path

import pytest

from astra import api, events
from astra.errors import UsageError
from astra.frontends.console import jsonl
from astra.frontends.evals.scripted_model import ScriptedServer, act
from astra.info import AttemptInfo, Cost, Info, SandboxInfo, Tokens, Verification
from astra.messages import Usage
from astra.models.base import SideUsage
from tests.driver import SUBMIT

PAGE = (Path(__file__).parents[2] / "docs/api.md").read_text()
EXAMPLES = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
FIX = "sed -i s/helo/hello/ greeting.txt"


def table(heading):
    rows = re.search(rf"\| {heading} \|.*\n\|-.*\n((?:\|.*\n)+)", PAGE)[1].splitlines()
    return {row.split("|")[1].strip(): re.findall(r"`(\w+)`", row.split("|")[2]) for row in rows}


def test_every_event_and_field_is_documented():
    kinds = [kind for kind in vars(events).values() if isinstance(kind, type) and events.Event in kind.__bases__]
    actual = {}
    for kind in (*kinds, SideUsage):
        version, name, *fields = (printed := jsonl.as_dict(kind(*[None] * len(dataclasses.fields(kind)))))
        actual[f"`{printed[name]}`"] = fields
        assert f'`"{version}": {printed[version]}`' in PAGE
    assert table("Type") == actual
    objects = {"usage": Usage, "tokens": Tokens, "cost": Cost, "info": Info, "sandbox": SandboxInfo}
    objects |= {"verification": Verification, "attempts": AttemptInfo}
    assert table("Object") == {f"`{name}`": list(kind.model_fields) for name, kind in objects.items()}


def test_every_argument_is_documented():
    documented = re.findall(r"\w+", " ".join(table("Argument")))
    assert [*documented, "settings"] == list(inspect.signature(api.run_task).parameters)


def test_a_run_that_cannot_start_still_ends_its_events(astra):
    (line,) = astra("sandbox", "-t", "x", "--json").out.splitlines()
    end = json.loads(line)
    assert (end["type"], end["exit_code"], end["info"]["exit_status"]) == ("run_finished", 2, "UsageError")


@pytest.mark.parametrize(
    ("example", "printed"),
    list(zip(EXAMPLES, ["0 Submitted\n", "Interrupted Submitted\n", "0 hello\n-1\n"], strict=True)),
    ids=["task", "resume", "sandbox"],
)
def test_the_examples_run(astra, example, printed, monkeypatch, capfd):
    astra.write({"greeting.txt": "helo\n"})
    monkeypatch.chdir(astra.workspace)
    with ScriptedServer([act(FIX), SUBMIT]) as model:
        for name, value in {"MODEL": "scripted", "BASE_URL": model.url, "IMAGE": astra.image}.items():
            monkeypatch.setenv(f"ASTRA_{name}", value)
        exec(example, {})
    out, err = capfd.readouterr()
    assert (out[-len(printed) :], err) == (printed, "")
    assert (astra.workspace / "greeting.txt").read_text() == "hello\n"
    assert "fix.patch" not in example or "+hello" in (astra.workspace / "fix.patch").read_text()


def test_a_failure_to_start_is_raised(tmp_path):
    with pytest.raises(UsageError, match="no setting 'step'"):
        api.run_task("x", tmp_path, step=1)
    with pytest.raises(UsageError, match="empty"):
        api.run_task(" ", tmp_path)
