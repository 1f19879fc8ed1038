import os

import pytest

from astra.errors import Status, Stop
from astra.sandbox.spec import Resources
from tests.sandboxes import running

DEEP = "exec 3>big; for i in $(seq 30); do mkdir x; mv big x/$(printf %0200d $i); mv x big; done"


def test_out_of_memory_is_named_only_when_it_happened(engine, tmp_path, image):
    with running(engine, tmp_path, image, resources=Resources(memory=64 << 20)) as box:
        killed = box("python3 -c 'b\"x\" * (512 << 20)'")
        assert (killed.returncode, killed.exception) == (
            137,
            "Out of memory: a process was killed at the limit of 64 MB.",
        )
        assert [(r.returncode, r.exception) for r in map(box, ("exit 137", "exit 124"))] == [(137, ""), (124, "")]


def test_limits_are_clamped_to_the_engine(engine, tmp_path, busybox_image):
    with running(engine, tmp_path, busybox_image, resources=Resources(memory=1 << 50, cpus=999)) as box:
        limits = box.sandbox.running.container.inspect()["HostConfig"]
        assert limits["NanoCpus"] == engine.info["NCPU"] * 10**9
        assert limits["Memory"] == limits["MemorySwap"] == engine.info["MemTotal"]


def test_process_flood(engine, tmp_path, image):
    with running(engine, tmp_path, image, resources=Resources(pids=64, cpus=0.5)) as box:
        assert box("for i in $(seq 100); do (sleep 0.01 &); sleep 0.005; done").returncode == 0
        box("sleep 300 &")
        flood = "import os, time\nwhile True:\n    try: os.fork()\n    except OSError: time.sleep(0.01)"
        assert "timed out" in box(f"python3 -c '{flood}'", timeout=1.5).exception
        assert box("pgrep -c 'sleep|python'").output == "1\n"
        box(f"(sleep 0.1; python3 -c '{flood}') &")
        assert any(box("echo on", timeout=2).output == "on\n" for _ in range(3))


@pytest.mark.skipif(os.getuid() != 0, reason="Only a root action can switch users.")
def test_timeout_reaches_processes_of_other_users(engine, tmp_path, image):
    with running(engine, tmp_path, image, owner=0) as box:
        assert "restarted" not in box("setpriv --reuid 777 sleep 300", timeout=0.5).exception
        assert box("pgrep -c sleep").output == "0\n"


@pytest.mark.parametrize("opening", ["exec 3>big", "exec 3>/tmp/big", "exec 3>big; rm big", DEEP])
def test_disk_growth_is_stopped(engine, tmp_path, busybox_image, opening):
    with running(engine, tmp_path, busybox_image, resources=Resources(disk=20 << 20)) as box:
        result = box(f"{opening}; for i in $(seq 40); do head -c 4000000 /dev/zero >&3; sleep 0.05; done; sleep 40")
        assert "more than its 20 MB of disk" in result.exception
        assert box("echo on").output == "on\n"


def test_a_sandbox_that_keeps_growing_ends_the_run(engine, tmp_path, busybox_image):
    with running(engine, tmp_path, busybox_image, resources=Resources(disk=16 << 20)) as box:
        grow = "head -c 40000000 /dev/zero >>big; sleep 40"
        box(grow)
        box(grow)
        with pytest.raises(Stop) as stop:
            box(grow)
        assert stop.value.status == Status.LIMITS_EXCEEDED
