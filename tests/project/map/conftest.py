import time

import pytest

from astra.project.map import awareness as module
from astra.project.map.awareness import Awareness


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "workspace").mkdir()
    return (tmp_path / "workspace").resolve()


@pytest.fixture
def aware(workspace, tmp_path, monkeypatch):
    """Starts an `Awareness` and lets it finish. Deadlines are lifted, so that a busy machine changes no result."""
    monkeypatch.setattr(module, "COLD_SECONDS", 60)
    monkeypatch.setattr(module, "WARM_SECONDS", 60)
    started = []

    def start(folder=workspace, settle=True):
        started.append(awareness := Awareness(folder, tmp_path / "cache"))
        if settle:
            awareness.index.wait(awareness.index.is_idle, time.monotonic() + 60)
        return awareness

    yield start
    for awareness in started:
        awareness.close()
