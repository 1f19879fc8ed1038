"""Files that must be converted, or must stay out of a commit."""

import pytest

from astra.runtime.forking import fork_session
from astra.workbench.home import Home
from tests.workbench.landing.support import START, edit

pytestmark = pytest.mark.thorough


def test_ignored_files_and_credentials_are_in_no_commit(project):
    project.start(f"echo '*.log' >.gitignore; {START}")
    project.user("echo KEY=private-text >.env")
    project.agent("for f in b x.log .env.local .env.example; do echo 1 >$f; done; git add -Af; git commit -qm All")
    shown = project.land().out
    assert project.git("log", "--format=", "--name-only", "main..").split() == [".env.example", "b"]
    assert "x.log  (ignored by git)" in shown
    assert ".env.local  (may be a credential)" in shown
    assert (project.folder / ".env").read_text() == "KEY=private-text\n"


@pytest.mark.parametrize("on_copy", [False, True])
def test_a_held_file_lands_only_once_it_is_applied(project, on_copy):
    project.start()
    project.agent("echo 1 >b; echo run >.mcp.json; git add -A; git commit -qm All", on_copy=on_copy)
    assert ".mcp.json  (held back" in project.land().out
    assert (project.git("ls-files").split(), project.status) == (["a", "b", "z"], [])
    project.astra("apply", "--yes")
    project.land()
    assert (project.git("ls-files").split(), project.status) == ([".mcp.json", "a", "b", "z"], [])


def test_a_copys_changes_are_written_only_after_the_question_and_never_over_a_clash(project):
    project.start()
    project.agent(f"{edit('a', 18, 'agent')}; echo new >b", on_copy=True)
    assert "pass --yes" in project.refusal()
    project.user(edit("a", 18, "mine"))
    assert "both changed a" in project.refusal("--yes")
    project.user(f"git checkout -q a; {edit('a', 2, 'mine')}")
    project.land()
    assert (project.added("diff", "main", "HEAD"), project.added("diff")) == (["agent", "new"], ["mine"])


def test_a_fork_lands_in_place_of_its_parents_later_steps(project, monkeypatch):
    monkeypatch.setattr("astra.runtime.forking.length_after", lambda *_: 0)
    project.start()
    project.agent("echo 1 >first", "echo 2 >second")
    with Home() as home:
        project.id = fork_session(home, project.id, 1, {})
    project.agent("echo 3 >third")
    project.land()
    assert (project.git("ls-files").split(), project.status) == (["a", "first", "third", "z"], [])


@pytest.mark.parametrize(
    ("before", "after", "stored"),
    [
        ("git config --global core.autocrlf true", ":", "lf"),
        ("echo 'w text eol=crlf' >.gitattributes", ":", "lf"),
        (":", "git config core.autocrlf true", "crlf"),
        (":", ":", "crlf"),
    ],
)
def test_line_endings_are_stored_as_the_users_git_would(project, before, after, stored):
    project.start(f"{before}; seq 9 | awk '{{printf \"%s\\r\\n\", $0}}' >w; {START}; {after}")
    project.user("printf '0\\r\\n' | cat - w >new; mv new w")
    project.agent("printf 'agent\\r\\n' >>w")
    project.land()
    assert project.git("ls-files", "--eol", "w").split()[:2] == [f"i/{stored}", "w/crlf"]
    assert (project.added("diff", "main", "HEAD"), project.added("diff")) == (["agent"], ["0"])


def test_lfs_files_land_as_pointers_with_their_objects(project):
    project.start(f"git init -qb main; git lfs install --local; git lfs track '*.bin'; echo old >m.bin; {START}")
    project.agent("echo changed >m.bin; echo fresh >n.bin; : >empty.bin; git add -A; git commit -qm Data")
    project.land()
    assert (project.subjects(), project.status) == (["Data"], [])
    assert project.git("show", "HEAD:n.bin") == project.user("git lfs pointer --file n.bin")
    assert project.user("git lfs fsck >&2; rm m.bin n.bin; git checkout -q .; cat m.bin n.bin") == "changed\nfresh\n"


@pytest.mark.parametrize("more", [":", "rm .gitattributes"])
def test_a_file_under_another_filter_is_never_committed_plain(project, more):
    coded = "git config filter.coded.clean base64; echo '*.s filter=coded' >.gitattributes; echo old >m.s"
    project.start(f"git init -qb main; {coded}; {START}")
    project.agent(f"echo plain >m.s; echo 1 >b; {more}; git add -A; git commit -qm All")
    assert "m.s  (it needs your coded filter" in project.land().out
    assert project.git("log", "--format=%s", "main..", "--", "m.s") == ""


def test_a_submodules_files_are_left_to_it(project):
    inner = "git init -q ../inner; echo 1 >../inner/f; git -C ../inner add f; git -C ../inner commit -qm Inner"
    project.start(f"{inner}; git init -qb main; git -c protocol.file.allow=always submodule -q add ../inner; {START}")
    project.agent("echo 2 >inner/f; echo 1 >b")
    assert "inner is a repository of its own" in project.land().out
    assert (project.git("diff", "--name-only", "main", "HEAD"), project.status) == ("b\n", [" M inner"])


def test_a_file_that_git_is_told_to_overlook_stays_so(project):
    project.start(f"{START}; git update-index --skip-worktree a; {edit('a', 2, 'mine')}")
    project.agent(edit("a", 18, "agent"))
    project.land()
    assert (project.added("diff", "main", "HEAD"), project.status) == (["agent"], [])


CRYPT = "git init -qb main; git-crypt init; mkdir vault; echo 'vault/* filter=git-crypt' >.gitattributes"


@pytest.mark.parametrize(
    "work",
    [
        "mv vault/key key",
        "mv vault safe; echo more >>safe/key",
        "cat vault/key >>a",
        ": >.gitattributes; echo more >>vault/key",
        "echo '* -filter' >vault/.gitattributes; echo more >>vault/key",
    ],
)
def test_a_filtered_file_stays_out_under_any_name_and_however_often_one_lands(project, work):
    project.start(f"{CRYPT}; echo a-private-text >vault/key; {START}")
    project.agent(f"{work}; echo 1 >b")
    assert "your git-crypt filter" in project.land().out
    project.land()
    assert project.git("log", "--format=", "--name-only", "main..") == "b\n"


def test_other_changes_to_the_attributes_land(project):
    project.start(f"{CRYPT}; echo a-private-text >vault/key; {START}")
    project.agent("echo '*.txt text' >>.gitattributes")
    project.land()
    assert project.status == []


def test_lfs_objects_go_to_the_store_that_the_user_has_chosen(project):
    project.start("git init -qb main; git lfs install --local; git config lfs.storage big; git lfs track '*.bin'")
    project.start()
    project.agent("echo fresh >n.bin")
    project.land()
    assert project.user("rm n.bin; git checkout -q .; cat n.bin") == "fresh\n"


def test_a_hook_that_came_and_went_is_in_no_commit(project):
    project.start()
    add = "mkdir .husky; echo run >.husky/post-commit; echo 1 >b; git add -A; git commit -qm Add"
    project.agent(add, "git rm -qr .husky; git commit -qm Remove")
    project.land()
    assert project.git("log", "--format=", "--name-only", "main..") == "b\n"


def test_a_merge_that_lands_only_in_part_can_be_made_again(project):
    topic = "git switch -qc topic; echo 1 >b; echo run >.mcp.json; git add -A; git commit -qm Topic; git switch -q main"
    project.start(f"{START}; {topic}")
    project.agent("git merge -q --no-ff -m Merge topic")
    project.land()
    assert project.user("git merge -q -m Again topic; git ls-files").split() == [".mcp.json", "a", "b", "z"]


@pytest.mark.parametrize(
    "rules",
    [
        "git config --system core.excludesFile $PWD/../rules",
        'git config -f ../more core.excludesFile $PWD/../rules; git config --global "includeIf.gitdir:$PWD/.path" more',
        "git config core.excludesFile ../rules",
        "cp ../rules .git/info/exclude",
    ],
)
def test_the_users_ignore_rules_count_from_any_level(project, tmp_path, monkeypatch, rules):
    monkeypatch.delenv("GIT_CONFIG_NOSYSTEM")
    monkeypatch.setenv("GIT_CONFIG_SYSTEM", str(tmp_path / "system"))
    (tmp_path / "rules").write_text("/sub/notes\n/b\n")
    project.start(f"mkdir sub; echo 1 >sub/a; {START}; {rules}")
    project.folder /= "sub"
    project.agent("echo 1 >b; echo 1 >notes")
    assert "sub/notes  (ignored by git)" in project.land().out
    assert project.git("ls-files") == "a\nb\n"
