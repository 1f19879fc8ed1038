"""What each release stored still opens. A folder in `released` has its two databases and a bundle, from one run:

`echo two >>a.txt; echo new >b.txt`, then `echo kept >/tmp/note`, with the check `test -e b.txt`.
"""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from astra.scripted.server import act
from tests.bundles.commands import replayed

RELEASES = sorted(Path(__file__).with_name("released").iterdir())


@pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)
def test_its_session_is_resumed_and_undone(astra, release):
    image = astra.engine.image(astra.image)["Id"]
    for dump, place in (("sessions.sql", "sessions.db"), ("trees.sql", "checkpoints/trees.db")):
        (astra.home / place).parent.mkdir(parents=True, exist_ok=True)
        script = (release / dump).read_text().replace("@WORKSPACE@", str(astra.workspace)).replace("@IMAGE@", image)
        with closing(sqlite3.connect(astra.home / place)) as database:
            database.executescript(script)
    astra.write({"a.txt": "one\ntwo\n", "b.txt": "new\n"})

    assert "+two" in astra("diff", "last").out
    run = astra.resume(act("cat /tmp/note; touch c.txt"), flags=["-t", "Go on."])
    assert (run.code, "<output>\nkept\n" in run.seen(1)) == (0, True)
    assert astra.trajectory()["info"]["verification"]["check"] == "test -e b.txt"
    assert astra("undo", "last", "--yes").code == 0
    assert {path.name: path.read_text() for path in astra.workspace.iterdir()} == {"a.txt": "one\n"}


@pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)
def test_its_bundle_replays(astra, release):
    report = replayed(astra, release / "run.astra", "--image", astra.image)
    assert [step["verdict"] for step in report["steps"]] == ["same"] * 4
