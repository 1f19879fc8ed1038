"""A session from its first action to its removal. `make test-engines` runs this on each engine."""

import secrets
import time

import pytest

from astra.frontends.evals.scripted_model import act
from tests.bundles.commands import exported, replayed
from tests.sandbox.engine.test_snapshots import derived

pytestmark = pytest.mark.slow

PLACES = "note /tmp/note ~/note /var/tmp/note"
"""The workspace, two places in the root filesystem, and a volume of the image's."""
SHOW = act(f"for file in {PLACES}; do echo $(cat $file); done")


def append(word, then=":"):
    return act(f"for file in {PLACES}; do echo {word} >>$file; done; {then}")


def test_a_sessions_whole_life(astra, engine, busybox_image, tmp_path):
    def succeeds(*words):
        done = astra(*words)
        assert done.code == 0, done.err

    def holdings():
        volumes = engine.api.volumes()["Volumes"] or []
        return {*engine.api.images(all=True, quiet=True), *(volume["Name"] for volume in volumes)}

    before = holdings()
    astra.write({"note": ""})
    config = {"Env": ["PATH=/bin", f"UNIQUE={secrets.token_hex(4)}"], "Volumes": {"/var/tmp": {}}}
    with derived(engine, busybox_image, folders=["var", "var/tmp"], **config) as astra.image:
        astra.kill_when("begun", append("one"), append("two", "touch begun; sleep 300"))
        deadline = time.monotonic() + 20
        while astra.containers():
            assert time.monotonic() < deadline, "The container outlives astra."
            time.sleep(0.05)
        assert "one two\n" * 4 in astra.resume(SHOW).seen(1)
        first = astra.sessions()[0]["id"]

        succeeds("undo", first, "--yes")
        assert not (astra.workspace / "note").read_text()
        succeeds("undo", first, "--yes")
        assert (astra.workspace / "note").read_text() == "one\ntwo\n"

        succeeds("rewind", first, "--step", 1, "--yes")
        assert "one three\n" * 4 in astra.resume(append("three"), SHOW, flags=["-t", "Go on."]).seen(2)
        assert "one three\n" * 4 in astra.resume(SHOW, flags=["-t", "Look."]).seen(1)
        exported(astra, bundle := tmp_path / "run.astra", "--with-image")

        forked = astra.scripted(["fork", first, "--step", 1, "-t", "Look."], [SHOW])
        assert "one\n" * 4 in forked.seen(1)
        succeeds("sessions", "rm", *(session["id"] for session in astra.sessions()), "--yes")
        assert astra.leftovers() == []

    report = replayed(astra, bundle)  # The engine no longer has the image.
    assert {step["verdict"] for step in report["steps"]} == {"same"}, report
    assert (report["environment"], astra.leftovers(), holdings() - before) == ([], [], set())
