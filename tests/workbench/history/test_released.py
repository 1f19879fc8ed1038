"""What each release stored still opens. A folder in `released` has its two databases and a bundle, from one run:

`echo two >>a.txt; echo new >b.txt`, then `echo kept >/tmp/note`, with the check `test -e b.txt`.
"""

import pytest

from astra.frontends.evals.scripted_model import act
from tests.bundles.commands import replayed
from tests.workbench.history.samples import RELEASED, load_databases

RELEASES = sorted(RELEASED.iterdir())


@pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)
def test_its_session_is_resumed_and_undone(astra, release):
    load_databases(astra, release, astra.image)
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


@pytest.mark.parametrize("name", ["listing", "plan"])
def test_a_bundle_of_0_1_1_replays_with_its_mount_points_and_what_its_check_wrote(astra, name):
    report = replayed(astra, RELEASED / "0.1.1" / f"{name}.astra", "--image", astra.image)
    assert {step["verdict"] for step in report["steps"]} == {"same"}, report
