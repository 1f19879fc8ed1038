"""What the user has in progress can be finished in the sandbox, with the result that their own git would give."""

import shutil

import pytest

from tests.driver import git
from tests.workbench.git.sessions import commit, make_repository, reached, shell, tip

pytestmark = pytest.mark.thorough

RESOLVE = "echo both >a.txt; git add -A"
OPERATIONS = {
    "merge": ("! git merge topic", f"{RESOLVE}; git commit -q --no-edit"),
    "fetched merge": (
        "git fetch -q . topic; git branch -qD topic; ! git merge FETCH_HEAD",
        f"{RESOLVE}; git commit -q",
    ),
    "squash": ("! git merge --squash topic", f"{RESOLVE}; git commit -q"),
    "rebase": ("git switch -q topic; ! git rebase --merge main", f"{RESOLVE}; git rebase --continue"),
    "apply": ("git switch -q topic; ! git rebase --apply main", f"{RESOLVE}; git rebase --continue"),
    "cherry-pick": ("! git cherry-pick main..topic", f"{RESOLVE}; git cherry-pick --continue"),
    "revert": ("! git revert HEAD~", f"{RESOLVE}; git revert --continue"),
    "bisect": ("git bisect start topic main~2", "git bisect run grep -qv topic a.txt; git checkout -q bisect/bad"),
}
RESULT = "git log --format='%T %an %ae %s' --graph; git status -sb"


def diverge(user):
    git(user, "switch", "-qc", "topic")
    commit(user, {"a.txt": "topic\n"})
    commit(user, {"c.txt": "c\n"})
    git(user, "switch", "-q", "main")
    commit(user, {"a.txt": "main\n"})
    return user


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        *((name, "mid-session") for name in OPERATIONS),
        *((name, "reftable linked") for name in ("rebase", "cherry-pick", "bisect")),
        *((name, "linked") for name in ("merge", "apply", "bisect")),
    ],
)
def test_it_ends_as_it_would_for_the_user(tmp_path, session, name, kind):
    user = diverge(make_repository(tmp_path / "user", *["--ref-format=reftable"] * ("reftable" in kind)))
    if "linked" in kind:
        shell(user, "git switch -q --detach; git bisect start; git bisect bad; git worktree add -q ../linked main")
        user = tmp_path / "linked"
    begin, finish = OPERATIONS[name]
    sandbox = session(user)
    before = kind == "mid-session" and sandbox.sync().private.stamp()
    shell(user, begin)
    assert sandbox.private.stamp() != before
    look = "git status | grep -v -e detached -e 'any branch'"  # That line comes from the reflog.
    assert sandbox.sync().copy_files()(look) == shell(user, look)
    sandbox(finish)
    shell(user, finish)
    assert sandbox(RESULT) == shell(user, RESULT)
    if name != "bisect":
        assert tip(user, sandbox.bring_back()) == tip(sandbox.copy)


@pytest.mark.parametrize(
    ("name", "end"),
    [("merge", "merge --abort"), ("merge", "merge --quit"), ("apply", "rebase --abort"), ("bisect", "bisect reset")],
)
def test_it_ends_when_the_user_ends_it(user, session, name, end):
    shell(diverge(user), OPERATIONS[name][0])
    sandbox = session(user).sync()
    before = sandbox.private.stamp()
    assert sandbox.private.followed().operation == name.replace("apply", "rebase")
    git(user, *end.split())
    assert sandbox.private.stamp() != before
    look = "git status; git for-each-ref"
    assert sandbox.sync().copy_files()(look) == shell(user, look)
    assert (sandbox.private.followed().operation, session(user).sync().objects()) == ("", reached(user))


def test_the_agents_progress_is_kept_while_the_users_stands_still(user, session):
    shell(diverge(user), OPERATIONS["merge"][0])
    sandbox = session(user).sync()
    sandbox(OPERATIONS["merge"][1])
    git(user, "tag", "later")
    assert sandbox.sync()("git status -sb; git tag; ls .git/MERGE_HEAD 2>/dev/null || :") == "## main\nlater\n"


def test_nothing_that_runs_or_is_stashed_goes_in(user, session, tmp_path):
    git(diverge(user), "switch", "-q", "topic")
    (user / "sub/b.txt").write_text("stashed\n")
    stashed = git(user, "hash-object", "sub/b.txt").strip()
    shell(user, "! git rebase --autostash --exec 'touch planted' main")
    (tmp_path / "host").write_text("planted\n")
    state = user / ".git/rebase-merge"
    with (state / "git-rebase-todo").open("a") as todo:
        todo.write("  x touch planted\n\texec\ttouch planted\r\n")
    for name in ("strategy", "gpg_sign_opt"):
        (state / name).write_text("planted\n")
    (state / "message").unlink()
    (state / "message").symlink_to(tmp_path / "host")
    shutil.copytree(state, user / ".git/sequencer")
    (user / ".git/sequencer/opts").write_text(
        "[options]\n\tstrategy = planted\n\tStrategy=planted\n\tgpg-sign = planted\n"
    )
    sandbox = session(user).sync()
    assert stashed not in sandbox.objects()
    assert sandbox(f"grep -rl planted .git {sandbox.private.export} || :") == ""
    sandbox(
        f"rm -r .git/sequencer; {RESOLVE}; git commit -qm Both; git rebase --continue; test -e c.txt -a ! -e planted"
    )


def test_a_subfolder_says_that_it_lacks_the_merge(user, session):
    shell(diverge(user), OPERATIONS["merge"][0])
    assert session(user / "sub").sync().missing == [
        f"The sandbox cannot finish your merge in a subfolder. Start in {user}."
    ]
