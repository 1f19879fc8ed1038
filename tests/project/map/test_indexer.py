"""An indexer that fails says so, and leaves nobody waiting."""

import time
import zlib
from contextlib import closing
from queue import SimpleQueue

import pytest

from astra.events import Notice
from astra.project.map import frames
from astra.project.map.indexer import Indexer
from astra.project.map.worker import WorkerError, WorkerProcess


@pytest.mark.parametrize("job", ["git", "survey"])
@pytest.mark.parametrize("error", [KeyError, WorkerError])
def test_a_failure_is_a_warning(workspace, tmp_path, monkeypatch, job, error):
    def ask(worker, asked, *calls, original=WorkerProcess.ask):
        if asked == job:
            raise error
        return original(worker, asked, *calls)

    monkeypatch.setattr(WorkerProcess, "ask", ask)
    events = SimpleQueue()
    with closing(Indexer(workspace, tmp_path / "cache", (), events.put)) as index:
        index.wait(lambda: index.asked_git and index.listed, time.monotonic() + 3600)
        text = f"Indexing the repository failed: {error.__name__}. --debug logs where."
        assert events.get(timeout=60) == Notice(text, "warning")


def test_closing_is_no_failure(workspace, tmp_path):
    events = []
    Indexer(workspace, tmp_path / "cache", (), events.append).close()
    assert events == []


def test_a_worker_whose_listener_fails_ends(workspace, monkeypatch):
    monkeypatch.setattr(frames, "pack", lambda _: frames._HEADER.pack(1, zlib.crc32(b"\1")) + b"\1")
    with closing(WorkerProcess(workspace, ())) as worker, pytest.raises(WorkerError):
        worker.ask("git")
