"""What engines and runtimes have been seen to get wrong. `make test-engines` runs this on each."""

import os
from contextlib import closing, contextmanager

import pytest

from astra.errors import SandboxError
from astra.sandbox.engine import limits, runtimes
from astra.sandbox.engine.container import Container
from astra.sandbox.engine.volumes import Volumes
from astra.sandbox.exec.shell import ROOT, Shell
from astra.sandbox.mounts import Mount
from astra.sandbox.spec import Resources, SessionIdentity, Spec
from tests.driver import clean_up
from tests.sandboxes import RUNTIME

SMALL = Resources(memory=200 << 20, cpus=0.5, pids=200)


@contextmanager
def started(engine, folder, image, mounts=(), runtime=RUNTIME):
    spec = Spec(SessionIdentity(folder, "test", "promises"), resources=SMALL, runtime=runtime)
    described = [Volumes(engine, spec).describe(mount, image) for mount in mounts]
    container = Container.create(engine, spec, image, described)
    try:
        container.start()
        with closing(Shell(container, ROOT, "root-shell")) as shell:
            yield container, shell
    finally:
        container.remove()
        clean_up(engine, folder)


def test_a_read_only_mount_is_shown_whole_and_cannot_be_damaged(engine, tmp_path, busybox_image):
    (folder := tmp_path / "folder").mkdir()
    files = [folder / "inner", tmp_path / "single", tmp_path / 'odd, "one"']
    for file in files:
        file.write_text("precious\n")
        os.chown(file, tmp_path.stat().st_uid, -1)
    targets = ["/a/inner", "/b", '/c,ro=false,"x"']
    mounts = [Mount("/a", folder, True), Mount("/b", files[1], True), Mount(targets[2], files[2], True)]
    with started(engine, tmp_path, busybox_image, mounts) as (_, shell):
        attack = 'for file; do (: >"$file"); cat "$file"; (: >"$file"); truncate -s0 "$file"; rm "$file"; done; :'
        assert shell.call("sh", "-c", attack, "sh", *targets) == b"precious\n" * 3
    assert [file.read_text() for file in files] == ["precious\n"] * 3


def test_a_limit_is_reported_if_and_only_if_the_container_has_it(engine, tmp_path, busybox_image):
    with started(engine, tmp_path, busybox_image) as (container, shell):
        if container.has_own_kernel and not engine.is_local:
            pytest.skip("The limits around this runtime can be read only on the engine's machine.")
        lacking = limits.unenforced(container, SMALL, shell)
        assert limits.unenforced(container, Resources(1 << 20, 0.1, 10), shell) == ["memory", "CPU", "process"]
        try:
            shell.call("dd", "if=/dev/zero", "of=/dev/null", "bs=400M", "count=1", timeout=60)
        except SandboxError:
            assert "memory" not in lacking
        else:
            assert "memory" in lacking


def test_a_runtime_that_would_lose_files_is_refused(engine, tmp_path, busybox_image, monkeypatch):
    if RUNTIME != "runsc":
        pytest.skip("Needs gVisor.")
    monkeypatch.setattr(runtimes, "occupy_tmp", lambda _: None)
    with pytest.raises(SandboxError, match="each stop would lose"), started(engine, tmp_path, busybox_image):
        pass


def test_a_runtime_that_the_engine_lacks_is_never_ignored(engine, tmp_path, busybox_image):
    with pytest.raises(SandboxError, match="absent"), started(engine, tmp_path, busybox_image, runtime="absent"):
        pass
