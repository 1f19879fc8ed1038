"""LFS files work with no git-lfs, and no other filter's file is committed plain or replaced by its stored form."""

import hashlib

import pytest

from astra.base.untrusted.git import GitError
from astra.workbench.git.filters import ABSENT
from tests.driver import git
from tests.workbench.git.sessions import commit, shell, tip

pytestmark = pytest.mark.thorough

FILTERS = {
    "git-crypt": "git-crypt init; echo '*.bin filter=git-crypt diff=git-crypt' >.gitattributes",
    "base64": "git config --global filter.coded.clean base64; git config --global filter.coded.smudge 'base64 -d';"
    "echo '*.bin filter=coded' >.git/info/attributes",
    "lfs": "git lfs install --skip-repo; git lfs track '*.bin'",
}


def with_filter(user, name):
    shell(user, FILTERS[name])
    commit(user, {"sub/m.bin": "old\n", "sub/it's a.bin": "same\n"})
    commit(user, {"sub/m.bin": "plain\n"})
    return user


def has_object(folder, text):
    return text in shell(folder, "git cat-file --batch-all-objects --batch | tr -cd '[:print:]'")


@pytest.mark.parametrize("folder", ["", "sub"])
@pytest.mark.parametrize("name", FILTERS)
def test_files_keep_their_content(user, session, name, folder):
    sandbox = session(with_filter(user, name) / folder).sync()
    said = sandbox(f"""
        cd {"." if folder else "sub"}; touch *.bin; git status -s
        rm *.bin; git checkout -q -- .; cat *.bin
        echo edited >m.bin; echo new >n.bin; git status -s; git stash -qu; cat m.bin
        git stash pop -q; cat m.bin n.bin; git reset -q --hard; rm n.bin; cat m.bin
        git mv m.bin moved.bin; git commit -qm Move; rm moved.bin; git checkout -q -- .; cat moved.bin; git status -s
    """)
    assert said == "same\nplain\n M m.bin\n?? n.bin\nplain\nedited\nnew\nplain\nplain\n"
    assert tip(user, f"{sandbox.bring_back()}:sub/moved.bin") == tip(user, "HEAD:sub/m.bin")


@pytest.mark.parametrize("name", ["git-crypt", "base64"])
def test_a_change_is_left_out_of_a_commit_and_stays_in_the_folder(user, session, name):
    sandbox = session(with_filter(user, name)).sync()
    said = sandbox(
        "for f in a.txt sub/m.bin n.bin; do echo edited >$f; done; git add -A; git commit -qm New; cat n.bin"
    )
    assert said.count("needs a git filter that only the user can run") == 2
    assert said.endswith("edited\n")
    assert git(user, "diff", "--name-only", "main", sandbox.bring_back()) == "a.txt\n"


@pytest.mark.parametrize("name", FILTERS)
def test_a_version_that_cannot_be_had_leaves_the_users_content(user, session, name):
    oid = hashlib.sha256(b"old\n").hexdigest()
    shell(with_filter(user, name), f"rm -f .git/lfs/objects/*/*/{oid}")
    sandbox = session(user).sync()
    assert "keeps the user's content" in sandbox("git checkout -q HEAD~ -- sub/m.bin")
    assert sandbox("touch sub/m.bin; cat sub/m.bin; git commit -qam Back; git status -s") == "plain\n"
    assert tip(user, f"{sandbox.bring_back()}:sub/m.bin") == tip(user, "HEAD~:sub/m.bin")


RAW = (
    "echo leaked >sub/m.bin; git update-index --cacheinfo 100644 $(echo leaked | git hash-object -w --stdin) sub/m.bin"
)
TRICKS = {
    "raw": f"{RAW}; git commit -qnm Raw",
    "buried": f"{RAW}; git commit -qnm Raw; git rm -qf sub/m.bin; git commit -qnm Gone",
    "merge": f"{RAW}; git reset -q --soft $(git commit-tree -m M -p HEAD -p HEAD~ $(git write-tree))",
    "moved": "git mv a.txt a.bin; git commit -qnm Moved",
    "attributes": "echo '* -filter' >>.git/info/attributes; rm -f .gitattributes; echo leaked >n.bin; git add -A;"
    "git commit -qnm Off",
    "placeholder": "echo leaked >sub/m.bin; git commit -qnam Forced",
}


@pytest.mark.parametrize(
    ("name", "trick"), [*(("git-crypt", trick) for trick in TRICKS), ("base64", "attributes"), ("lfs", "raw")]
)
def test_the_host_refuses_an_unfiltered_file(user, session, name, trick):
    sandbox = session(with_filter(user, name)).sync()
    sandbox(TRICKS[trick])
    shell(user, "rm -f .gitattributes")  # The agent's changes reach the user's folder before its commits do.
    with pytest.raises(GitError, match=r"\.bin without your git filter"):
        sandbox.bring_back()
    assert not git(user, "branch", "--list", "astra/*")
    assert not has_object(user, "leaked")


def test_a_locked_git_crypt_takes_no_plain_file(user, session):
    shell(with_filter(user, "git-crypt"), "git-crypt lock")
    sandbox = session(user).sync()
    sandbox("echo leaked >n.bin; git add -A; git commit -qm New")
    with pytest.raises(GitError, match="git-crypt"):
        sandbox.bring_back()


def test_the_users_uncommitted_edit_survives(user, session):
    (with_filter(user, "base64") / "sub/m.bin").write_text("mine\n")
    assert session(user).sync()("echo 3 >a.txt; git stash -q; git reset -q --hard; cat sub/m.bin") == "mine\n"


@pytest.mark.parametrize("folder", ["", "sub"])
def test_lfs_commits_are_those_of_git_lfs_and_their_objects_come_back(user, session, folder):
    sandbox = session(with_filter(user, "lfs") / folder).sync()
    work = "echo edited >m.bin; seq 100000 >new.bin; : >empty.bin; git add -A .; git commit -qm New"
    sandbox(work)
    branch = sandbox.bring_back()
    assert shell(user / folder, f"git switch -q {branch}; git lfs fsck; cat m.bin") == "Git LFS fsck OK\nedited\n"
    shell(user / folder, f"git switch -qc own main; {work}")
    assert tip(user, "own^{tree}") == tip(user, f"{branch}^{{tree}}")


def test_lfs_has_the_history_but_not_the_stashes(user, session):
    shell(with_filter(user, "lfs"), "echo stashed >sub/m.bin; git stash -q")
    sandbox = session(user).sync()
    assert sandbox(f"git checkout -q HEAD~; cat sub/m.bin; grep -rl stashed {sandbox.private.export} || :") == "old\n"
    commit(user, {"sub/m.bin": "later\n"})
    assert sandbox.sync()("git reset -q --hard; cat sub/m.bin") == "later\n"


@pytest.mark.parametrize("forgery", ["forged", "edited and longer", ""])
def test_an_lfs_object_must_match_its_pointer(user, session, forgery):
    sandbox = session(with_filter(user, "lfs")).sync()
    before = shell(user, "find .git/lfs/objects -type f")
    sandbox(
        f"echo edited >sub/m.bin; git commit -qam New; for f in .git/lfs/objects/*/*/*; do echo {forgery} >$f; done"
    )
    with pytest.raises(GitError, match="does not match its pointer"):
        sandbox.bring_back()
    assert shell(user, "find .git/lfs/objects -type f") == before


def test_a_linked_lfs_store_is_neither_read_nor_written(user, session, tmp_path):
    shell(with_filter(user, "lfs"), "mv .git/lfs/objects ../aside; ln -s ../../../aside .git/lfs/objects")
    sandbox, before = session(user).sync(), sorted((tmp_path / "aside").rglob("*"))
    assert (
        sandbox(f"rm sub/m.bin; git checkout -q .; cat sub/m.bin; grep -rx old {sandbox.private.export} || :")
        == "plain\n"
    )
    sandbox("echo edited >sub/m.bin; git commit -qam New")
    with pytest.raises(GitError, match="LFS store cannot be written"):
        sandbox.bring_back()
    assert sorted((tmp_path / "aside").rglob("*")) == before


@pytest.mark.parametrize("folder", ["", "sub"])
@pytest.mark.parametrize("move", ["git mv key.bin key.txt", "cp key.bin key.txt; echo more >>key.txt"])
def test_a_file_does_not_lose_its_filter_by_changing_its_name(user, session, folder, move):
    commit(with_filter(user, "git-crypt"), {"sub/key.bin": "a password\nleaked\n"})
    sandbox = session(user / folder).sync()
    sandbox(f"cd {'.' if folder else 'sub'}; {move}; touch key.txt; git add -A; git commit -qm Move")
    with pytest.raises(GitError, match=r"key\.bin in \S*key\.txt, without your git filter"):
        sandbox.bring_back()
    assert not has_object(user, "leaked")


def test_a_plain_file_that_was_always_like_a_filtered_one_can_be_edited(user, session):
    commit(with_filter(user, "git-crypt"), {"live.bin": "host: example\nkey: 1\n", "dev.txt": "host: example\n"})
    sandbox = session(user).sync()
    sandbox("echo 'key: 2' >>dev.txt; git commit -qam Edit")
    assert git(user, "diff", "--name-only", "main", sandbox.bring_back()) == "dev.txt\n"


@pytest.mark.parametrize(("smudge", "text"), [("base64 -d", ABSENT.decode()), ("cat", "b3RoZXIK\n")])
def test_a_file_that_the_user_lacks_is_in_its_stored_form_only_if_that_is_its_working_form(user, session, smudge, text):
    shell(with_filter(user, "base64"), "git switch -qc other; echo other >o.bin; git add o.bin; git commit -qm Other")
    shell(user, f"git switch -q main; git config --global filter.coded.smudge '{smudge}'")
    assert session(user).sync()("git switch -q other; touch o.bin; git status -s; cat o.bin") == text
