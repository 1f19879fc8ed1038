import time

import pytest

from astra.project.map import context as module
from astra.project.map.context import RepoContext


@pytest.fixture
def open_context(workspace, tmp_path, monkeypatch):
    """Starts a `RepoContext` and lets it finish. Deadlines are lifted, so that a busy machine changes no result."""
    monkeypatch.setattr(module, "COLD_SECONDS", 60)
    monkeypatch.setattr(module, "WARM_SECONDS", 60)
    started = []

    def start(folder=workspace, settle=True):
        started.append(repo_context := RepoContext(folder, tmp_path / "cache"))
        if settle:
            repo_context.index.wait(repo_context.index.is_idle, time.monotonic() + 60)
        return repo_context

    yield start
    for repo_context in started:
        repo_context.close()
