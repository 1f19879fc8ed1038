import json
import tempfile

import pytest

from astra.cli.app import run
from tests.driver import Astra, Finished, clean_up


@pytest.fixture
def astra_eval(capsys):
    """Run `astra eval` in this process, so that a test can break the code beneath it."""

    def call(*words):
        code = run(["eval", *map(str, words)])
        finished = Finished(code, *capsys.readouterr(), [])
        finished.json = json.loads(finished.out) if "--json" in words and finished.out else None
        return finished

    return call


@pytest.fixture
def tidy(engine, image, home, tmp_path, monkeypatch):
    """Prepare for a test that starts sandboxes, and fail it if the evaluation leaves anything behind."""
    (temporary := tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    homes = [home, home / "evals/homes/scripted", home / "evals/homes/jev"]
    yield
    left = [thing for each in homes for thing in Astra(engine, each, tmp_path, image).leftovers()]
    for each in homes:
        clean_up(engine, each)
        left += [
            path for part in ("state", "sessions", "workspaces", "cache/profiles") for path in each.glob(f"{part}/*")
        ]
    assert [*left, *temporary.iterdir()] == []
