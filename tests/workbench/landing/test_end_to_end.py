"""Landing after real runs on the engine."""

from astra.frontends.evals.scripted_model import act
from tests.driver import git


def test_a_subfolders_commits_land_and_the_summary_leads_there(astra, image):
    astra.commit({"sub/a": "1\n", "sub/z": "1\n", "outside": "1\n"})
    astra.write({"sub/z": "mine\n", "outside": "mine\n"})
    top, astra.workspace = astra.workspace, astra.workspace / "sub"
    script = "echo 2 >a; git commit -qam Change; echo try >a; git stash -q; echo new >b"
    summary = astra.run(act(script), image=image).err
    session = astra.trajectory()["id"]
    assert f"astra land {session}" in summary
    assert "left in the sandbox: stash@{0} (a)" in summary
    assert astra("land", "last", "--yes").code == 0
    assert git(top, "log", "--format=%s", "--name-only", "main..do-it") == "Do it\n\nsub/b\nChange\n\nsub/a\n"
    assert git(top, "status", "--porcelain") == " M outside\n M sub/z\n"
