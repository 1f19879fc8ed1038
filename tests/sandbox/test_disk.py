"""The watchdog's sums, on a made-up disk. `test_limits` has it stop a real sandbox."""

import shutil
import threading
from contextlib import closing
from types import SimpleNamespace

from astra.sandbox import disk
from astra.sandbox.disk import DiskWatch

MB = 1 << 20


def test_a_sandbox_that_has_tidied_a_volume_gets_its_whole_limit_back(tmp_path, monkeypatch):
    used, is_running, looks = 0, True, threading.Semaphore(0)

    def stop():
        nonlocal is_running
        is_running = False

    def write(megabytes):
        nonlocal used, is_running
        used, is_running = used + megabytes * MB, True
        while looks.acquire(blocking=False):
            pass
        assert all(looks.acquire(timeout=60) for _ in range(4))
        return watch.trips

    monkeypatch.setattr(disk, "_POLL_INTERVAL", 0.01)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: looks.release() or SimpleNamespace(free=100_000 * MB - used))
    with closing(
        DiskWatch(1000 * MB, [tmp_path], lambda: used if is_running else 0, stop, has_remote_disk=False)
    ) as watch:
        assert [write(megabytes) for megabytes in (1100, -1000, 50, 50, 900)] == [1, 1, 1, 1, 2]
