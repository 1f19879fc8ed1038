"""What a landing commits, and what it leaves to the user."""

import pytest

from astra.storage.sessions.state import SandboxState
from astra.workbench.landing.commits import agents_tip
from tests.workbench.landing.support import START, edit

pytestmark = pytest.mark.thorough

MINE, THEIRS = edit("a", 2, "mine"), edit("a", 18, "agent")


def test_commits_keep_their_ids_and_the_rest_gets_one_more(project):
    project.start()
    project.user("echo mine >>z; echo note >staged; git add staged; echo loose >loose")
    project.agent(f"{THEIRS}; git commit -qm Change a", "echo new >b; chmod +x b; ln -s b link")
    shown = project.land().out
    assert project.branch == "fix-the-parser"
    assert project.subjects() == ["Change", "Fix the parser"]
    assert project.git("rev-parse", "HEAD^") == project.git("rev-parse", f"astra/{project.id}")
    assert project.git("log", "-1", "--format=%ae %b").strip() == "test@example.org It parses."
    assert project.git("ls-tree", "--format=%(objectmode)", "HEAD", "b", "link").split() == ["100755", "120000"]
    assert project.status == ["A  staged", " M z", "?? loose"]
    assert "commit  Change\n  commit  Fix the parser\n  update  a\n  create  b\n" in shown
    project.git("switch", "-")
    assert project.branch == "main"


@pytest.mark.parametrize(("staging", "status"), [(":", " M a"), ("git add a", "M  a")])
def test_of_a_shared_file_only_the_agents_lines_are_committed(project, staging, status):
    project.start()
    project.user(f"{MINE}; {staging}")
    project.agent(THEIRS)
    assert "yours stay uncommitted" in project.land().out
    assert project.added("diff", "main", "HEAD") == ["agent"]
    assert project.added("diff", "HEAD") == ["mine"]
    assert project.status == [status]


@pytest.mark.parametrize("staging", ["git add -A", "git add -N b"])
def test_the_user_may_have_staged_the_agents_work(project, staging):
    project.start()
    project.agent(f"{THEIRS}; echo new >b")
    project.user(staging)
    project.land()
    assert project.status == []


def test_the_users_work_is_taken_out_of_a_commit_that_swept_it_up(project):
    project.start()
    project.user(f"{MINE}; rm z; echo private >notes")
    project.agent("git add -A; git commit -qm Snapshot", f"{THEIRS}; git commit -qam One", edit("a", 12, "more"))
    project.user(edit("a", 6, "later"))
    assert "skip    notes  (in a commit of the agent's, but not its work)" in project.land().out
    assert project.subjects() == ["One", "Fix the parser"]
    assert project.added("log", "-p", "--reverse", "main..") == ["agent", "more"]
    assert project.status == [" M a", " D z", "?? notes"]


def test_a_file_that_the_agent_untracked_stays_in_the_folder(project):
    project.start()
    project.agent("echo z >.gitignore; git rm -q --cached z; git add -A; git commit -qm Untrack")
    project.land()
    assert (project.git("ls-files").split(), project.status) == ([".gitignore", "a"], [])
    assert (project.folder / "z").exists()


def test_stashing_and_popping_does_not_make_the_users_work_the_agents(project):
    project.start()
    project.user(MINE)
    project.agent("git stash -q", THEIRS, "git commit -qam Change; git stash pop -q")
    project.land()
    assert project.added("log", "-p", "main..") == ["agent"]


@pytest.mark.parametrize(
    ("users", "agents", "named"),
    [(MINE, edit("a", 2, "agent"), "to a overlap"), ("seq 9 >new", "echo 10 >>new", "new (untracked)")],
)
def test_lines_that_cannot_be_told_apart_are_refused_until_the_user_commits_them(project, users, agents, named):
    project.start()
    project.user(users)
    project.agent(f"{agents}; echo other >b")
    assert named in project.refusal("--yes")
    project.user("git add -A; git reset -q b; git commit -qm Mine")
    project.land()
    assert project.git("diff", "--name-only", "main") == "b\n"


@pytest.mark.parametrize(
    "since",
    [
        f"{MINE}; git stash -q; git stash pop -q; echo more >>z; git commit -qm Mine z",
        f"git stash -qu; {MINE}; git commit -qam Pulled; git stash pop -q",
        "git stash -qu; git commit -q --amend -m Amended; git stash pop -q",
        "git switch -qc other; echo more >>z; git commit -qm Mine z",
        "git switch -q --detach",
    ],
    ids=["committed", "pulled", "amended", "switched", "detached"],
)
def test_the_branch_starts_where_the_user_is_now(project, since):
    project.start()
    project.agent(f"{THEIRS}; git commit -qam Change; echo new >b")
    project.user(since)
    start = project.git("rev-parse", "HEAD").strip()
    project.land()
    assert project.git("rev-parse", "HEAD~2").strip() == start
    assert project.subjects(start) == ["Change", "Fix the parser"]
    assert project.added("log", "-p", "--reverse", f"{start}..") == ["agent", "new"]


@pytest.mark.parametrize("keep", ["git commit -qam Mine", None], ids=["committed by the user", "landed"])
@pytest.mark.parametrize("text", ["again", "18"], ids=["changed again", "changed back"])
def test_more_work_on_lines_that_are_committed_already(project, keep, text):
    project.start()
    project.user("echo mine >notes")
    project.agent(THEIRS)
    project.user(keep) if keep else project.land()
    project.agent(edit("a", 18, text), task="Go on")
    project.land()
    assert project.added("show") == [text]
    assert project.status == ["?? notes"]


def test_landing_again_adds_only_what_is_new_to_the_same_branch(project):
    project.start()
    project.user(MINE)
    project.agent(f"{THEIRS}; git commit -qam One")
    project.land("--branch", "fix")
    assert "nothing new to land on fix" in project.land().err
    assert project.subjects() == ["One"]
    project.agent("echo new >b", task="Add b")
    done = project.land()
    assert (project.branch, project.subjects(), project.status) == ("fix", ["One", "Add b"], [" M a"])
    assert "--base main" in done.out
    project.user("git checkout -q a; git switch -q main")
    assert "Its commits are on fix" in project.refusal("--yes")


def test_what_the_user_threw_away_is_not_committed(project):
    project.start()
    project.agent(f"{THEIRS}; echo scratch >b; git add -A; git commit -qm Change")
    project.user("rm b")
    assert "skip    b  (your folder no longer has this change)" in project.land().out
    assert (project.git("diff", "--name-only", "main", "HEAD"), project.status) == ("a\n", [])


def test_a_change_that_the_user_replaced_with_another_is_not_committed(project):
    project.start()
    project.agent(f"{THEIRS}; echo new >b")
    project.user(f"git checkout -q a; {MINE}")
    project.land()
    assert (project.added("diff", "main", "HEAD"), project.added("diff")) == (["new"], ["mine"])


def test_files_and_folders_trade_places_and_names_stay_text(project):
    project.start(f"mkdir d; echo 1 >d/f; {START}")
    project.agent("""rm -r a d; mkdir a; echo 1 >a/f; echo 2 >d; echo 3 >'-x :*é'; echo 4 >"$(printf 'l\\nf')" """)
    project.land()
    assert project.status == []


def test_a_merge_of_the_users_branch_stays_a_merge(project):
    project.start(f"{START}; git switch -qc topic; echo t >t; git add t; git commit -qm Topic; git switch -q main")
    project.agent("git merge -q --no-ff -m Merge topic")
    project.land()
    assert project.git("rev-parse", "HEAD") == project.git("rev-parse", f"astra/{project.id}")
    assert project.status == []


def test_diff_and_undo_stay_true(project):
    project.start()
    project.user(MINE)
    before = (project.folder / "a").read_text()
    project.agent(f"{THEIRS}; echo new >b")
    diff = project.astra("diff").out
    project.land("-b", "fix")
    assert project.astra("diff").out == diff
    assert "the branch fix keeps its commits" in project.astra("undo", "--yes").out
    assert (project.folder / "a").read_text() == before
    assert project.status == [" M a", " D b"]


def test_a_subfolders_newest_branch_is_the_one_to_land():
    state = SandboxState(branches=["astra/s", "astra/s-10", "astra/s-11", "astra/s-2"])
    assert agents_tip(lambda *words: words[-1].encode(), state, is_subfolder=True) == "refs/heads/astra/s-11^{commit}"


@pytest.mark.parametrize(("users", "agents"), [("d", "d/f"), ("d/f", "d")])
def test_work_that_is_only_in_the_users_index_is_not_displaced(project, users, agents):
    project.start()
    project.user(f"mkdir -p $(dirname {users}); echo mine >{users}; git add d; rm -r d")
    project.agent(f"mkdir -p $(dirname {agents}); echo agent >{agents}")
    assert "What you have staged at d" in project.refusal("--yes")
