import hashlib
import json
import os
import secrets
from contextlib import contextmanager

import pytest

from astra.sandbox.changes import image as image_files
from astra.sandbox.changes.layer import Layer, OverlayLayer
from astra.sandbox.engine import snapshots
from astra.sandbox.engine.snapshots import Snapshots
from astra.sandbox.spec import Resources
from tests.images import tar_of
from tests.sandboxes import running


@contextmanager
def derived(engine, base, extra_layers=0, folders=(), **config):
    """BusyBox with other settings, and with as many more layers as asked for."""
    container = engine.api.create_container(base, "true")["Id"]
    layers = [b"".join(engine.api.export(container)), *(tar_of({f"layer{n}": b""}) for n in range(extra_layers))]
    layers += [tar_of({}, folders=folders)] if folders else []
    engine.api.remove_container(container)
    name, ids = f"astra-test-derived:{secrets.token_hex(4)}", [hashlib.sha256(layer).hexdigest() for layer in layers]
    rootfs = {"type": "layers", "diff_ids": [f"sha256:{digest}" for digest in ids]}
    settings = {"os": "linux", "architecture": engine.image(base)["Architecture"], "config": config, "rootfs": rootfs}
    manifest = [{"Config": "config.json", "RepoTags": [name], "Layers": ids}]
    files = {"manifest.json": json.dumps(manifest).encode(), "config.json": json.dumps(settings).encode()}
    list(engine.api.load_image(tar_of(files | dict(zip(ids, layers, strict=True)))))
    try:
        yield name
    finally:
        if engine.image(name):
            engine.api.remove_image(name)


def latest(box):
    return Snapshots(box.engine, box.spec.identity).latest()


def test_snapshot_is_taken_only_after_a_change(engine, tmp_path, busybox_image):
    with running(engine, tmp_path, busybox_image, env={"TOKEN": "hunter2-hunter2"}) as box:
        box("touch in-workspace /tmp/fleeting; rm /tmp/fleeting")
        box.cycle()
        assert latest(box) is None
        box("echo a >/tmp/a; echo b >~/b")
        box.cycle()
        first = latest(box)
        assert box("cat /tmp/a ~/b").output == "a\nb\n"
        assert "hunter2" not in json.dumps(first)
        box.cycle()
        assert latest(box)["Id"] == first["Id"]
        box("rm /tmp/a")
        box.cycle()
        assert box("ls /tmp").output == ""


@pytest.mark.slow
def test_image_settings_are_overridden_or_kept_as_they_should_be(engine, tmp_path, busybox_image):
    odd = 'a "b" $c\nd'
    config = {
        "Entrypoint": ["/bin/false"],
        "User": "12:12",
        "Env": ["PATH=/opt/tools:/bin", f"ODD={odd}"],
        "Volumes": {"/tmp": {}},
    }
    with derived(engine, busybox_image, 120, **config) as deep, running(engine, tmp_path, deep) as box:
        box("echo volume >/tmp/v; echo home >~/h")
        box.cycle()
        assert len(latest(box)["RootFS"]["Layers"]) <= 2
        assert box('cat /tmp/v ~/h; echo "$ODD ${PATH%%:*}"').output == f"volume\nhome\n{odd} /opt/tools\n"
        box.sandbox.stop()
        Snapshots(engine, box.spec.identity).purge()
        assert engine.api.images(all=True, filters=box.spec.identity.filters) == []
        assert not engine.api.volumes(box.spec.identity.filters)["Volumes"]
        assert engine.image(deep)


def test_old_versions_of_a_file_do_not_pile_up(engine, tmp_path, busybox_image, monkeypatch):
    monkeypatch.setattr(snapshots, "_TOLERATED_WASTE", 0)
    with running(engine, tmp_path, busybox_image) as box:
        for _ in range(4):
            box("head -c 10000000 /dev/urandom >/tmp/changing")
            box.cycle()
        assert latest(box)["Size"] < 15_000_000
        assert len(engine.api.images(all=True, filters=box.spec.identity.filters)) == 2


def test_sparse_file_is_not_written_out(engine, tmp_path, busybox_image):
    with running(engine, tmp_path, busybox_image, resources=Resources(disk=50 << 20)) as box:
        box("truncate -s 200M /tmp/hole; echo kept >/tmp/note")
        box.cycle()
        assert latest(box) is None
        assert "stopped container is kept" in box.notices[-1].text
        assert box("cat /tmp/note").output == "kept\n"


@pytest.mark.slow
def test_150_stops_and_starts(engine, tmp_path, busybox_image):
    with running(engine, tmp_path, busybox_image) as box:
        for number in range(150):
            box(f"echo {number} >>/tmp/cycles")
            box.cycle()
        assert box("cat /tmp/cycles").output.split() == [str(number) for number in range(150)]


@pytest.mark.parametrize("name", ["a b,c:d=e", "é\n'$x\"", "not-utf8-\udcff"], ids=["punctuation", "quotes", "bytes"])
def test_any_workspace_path(engine, tmp_path, busybox_image, name):
    with running(engine, tmp_path, busybox_image, name=name) as box:
        box("touch made")
        assert (box.workspace / "made").exists()


def test_changes_anywhere_in_an_overlay_are_found_without_listing_the_rest(engine, tmp_path, image, monkeypatch):
    listed, real = [], Layer.list_now
    monkeypatch.setattr(Layer, "list_now", lambda *given: listed.append(list(given[2])) or real(*given))
    with running(engine, tmp_path, image, owner=os.getuid(), user="0") as box:
        layer, root_shell = box.sandbox.layers["/"], box.sandbox.running.root_shell
        if not isinstance(layer, OverlayLayer):
            pytest.skip("This engine's containers are not overlays.")

        has_own_kernel, reported = box.sandbox.running.container.has_own_kernel, set()

        def changes(script):
            assert box(script).returncode == 0
            found = layer.scan(root_shell)
            # gVisor's times for a file give way to the host's when it leaves the cache, so it may be reported again.
            written = [path.decode() for path in found.written if not (has_own_kernel and path in reported)]
            reported.update(found.written)
            return written, [path.decode() for path in found.deleted]

        # Looking at the folders first has the kernel remember their old times.
        first, second = box("find /var -ls >/dev/null; ls /var/lib/dpkg/info/*.list | tail -2").output.split()
        assert changes("true") == ([], [])
        assert changes(f"echo >>{first}") == ([first], [])
        assert changes(f"chmod 600 {second}; rmdir /var/lib/apt/lists /srv") == (
            [second],
            ["/srv", "/var/lib/apt/lists"],
        )
        assert changes("mkdir /new; touch /new/a /tmp/b") == (["/new", "/new/a", "/tmp/b"], [])
        assert changes("mv /new /moved") == (["/moved", "/moved/a"], ["/new", "/new/a"])
        assert changes("true") == ([], [])
    if not has_own_kernel:  # A folder that was written to earlier may be listed once more, which only costs time.
        assert listed[:2] == [["/tmp"], ["/var"]]
        assert set().union(*listed) == {"/tmp", "/var", "/srv", "/new", "/moved"}


def test_a_change_is_found_though_the_container_that_lists_the_image_is_removed(engine, tmp_path, image, monkeypatch):
    real, removed = image_files.scratch_root_shell, []

    @contextmanager
    def removed_once(*arguments):
        with real(*arguments) as root_shell:
            if not removed:
                removed.append(root_shell._container.remove())
            yield root_shell

    with running(engine, tmp_path, image) as box:
        box("touch /var/tmp/a")
        monkeypatch.setattr(image_files, "scratch_root_shell", removed_once)
        assert box.sandbox.layers["/"].scan(box.sandbox.running.root_shell).written == [b"/var/tmp/a"]
        assert removed
