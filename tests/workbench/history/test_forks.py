"""A fork starts with all that its parent's sandbox had, and removing sessions frees all that they used."""

import pytest

from astra.frontends.evals.scripted_model import act
from tests.driver import git

STEPS = [
    act("echo 1 >>a.txt; git commit -qam One; mkdir -p node_modules; echo m1 >node_modules/m; echo t1 >/tmp/t"),
    act("echo 2 >>a.txt; git commit -qam Two; echo m2 >node_modules/m; echo t2 >/tmp/t"),
]
LOOK = act(
    "echo $(cat a.txt node_modules/m /tmp/t .env 2>/dev/null; "
    "git log --format=%s; git status -s; git fsck --no-dangling); touch forked"
)


def kept_files(home):
    folders = (home / name for name in ("state", "workspaces", "sessions"))
    return [path for folder in folders for path in folder.rglob("*") if path.is_file() and path.stat().st_size]


@pytest.mark.parametrize("flags", [[], ["--copy"], ["--mount"]], ids=["default", "copy", "mount"])
def test_a_fork_has_the_dependencies_and_git_of_its_step_and_outlives_its_parent(astra, image, flags):
    astra.commit({"a.txt": "0\n"})
    astra.write({".env": "SECRET=1\n"})
    assert astra.run(*STEPS, image=image, flags=flags).code == 0
    parent = astra.sessions()[0]["id"]
    fork = astra("fork", parent, "--step", 1).out.strip()
    astra.write({"later.txt": "The fork does not follow this.\n"})
    assert astra("sessions", "rm", parent, "--yes").code == 0
    # Under --mount the dependency folder is the user's own, and no sandbox of another kind gets those.
    dependency = "" if "--mount" in flags else "m1 "
    assert f"<output>\n0 1 {dependency}t1 One Start\n" in astra.resume(LOOK, session=fork).seen(1)
    assert not (astra.workspace / "forked").exists()
    assert astra("apply", fork, "--yes").code == 0
    assert git(astra.workspace, "status", "-s", "a.txt", "forked") == " M a.txt\n?? forked\n"
    assert (astra.workspace / "a.txt").read_text() == "0\n1\n"
    assert astra("sessions", "rm", fork, "--yes").code == 0
    assert (kept_files(astra.home), astra.leftovers()) == ([], [])


@pytest.mark.slow
def test_gc_frees_idle_copies_and_the_git_cache_and_the_session_still_resumes(astra, image):
    astra.commit({"a.txt": "0\n"})
    astra.run(*STEPS, image=image)
    astra("gc")
    assert astra.in_copy("node_modules/m")
    assert list(astra.home.glob("workspaces/*/git/*"))
    astra("gc", "--days", 0)
    assert [path for path in kept_files(astra.home) if astra.home / "workspaces" in path.parents] == []
    assert "<output>\n0 1 2 m2 t2 " in astra.resume(
        act("echo $(cat a.txt node_modules/m /tmp/t; git show -s)"), flags=["-t", "More."]
    ).seen(1)
