"""The sandbox's git has the user's settings, and nothing else of their machine's."""

import os
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from astra.base.untrusted.user_config import config_text
from astra.workbench.git.export_settings import ATTRIBUTE_RULE, IGNORE_RULE, rebased
from tests.driver import git
from tests.workbench.git.sessions import commit, shell

pytestmark = pytest.mark.thorough

NAME = "[user]\nname = Chosen\n"
LEVELS = {
    "system": f"rm ~/.gitconfig; printf '{NAME}email = e' >~/system",
    "xdg": f"rm ~/.gitconfig; mkdir -p ~/.config/git; printf '{NAME}email = e' >~/.config/git/config",
    "include": "git config --global include.path more",
    "gitdir": 'git config --global "includeIf.gitdir:$PWD/.path" more',
    "branch": "git config --global includeIf.onbranch:main.path more",
    "remote": "git remote add o host:x; git config --global 'includeIf.hasconfig:remote.*.url:host:*.path' more",
    "local": "git config user.name Chosen",
    "local include": "cp ~/more shared; git config include.path ../shared",
    "worktree": "git config extensions.worktreeConfig true; git config --worktree user.name Chosen",
}


@pytest.mark.parametrize("level", LEVELS)
def test_the_name_comes_from_any_level(user, session, person, level):
    (person / "more").write_text(NAME)
    shell(user, LEVELS[level])
    sandbox = session(user).sync()
    assert sandbox("git commit -qm New --allow-empty; git log -1 --format='%an %cn'") == "Chosen Chosen\n"
    assert sandbox.missing == []


def test_a_change_is_followed_and_the_agents_own_setting_wins(user, session, monkeypatch):
    monkeypatch.setenv("GIT_AUTHOR_NAME", "Author")
    sandbox = session(user).sync()
    sandbox("git config user.email agent@example.org")
    before = sandbox.private.stamp()
    git(user, "config", "user.name", "Later")
    assert sandbox.private.stamp() != before
    made = sandbox.sync()("git commit -qm New --allow-empty; git log -1 --format='%an %cn %ce'")
    assert made == "Author Later agent@example.org\n"


RULES = {
    "xdg": "mkdir -p ~/.config/git; mv ~/ignore ~/attributes ~/.config/git",
    "global": "ln -s ignore ~/link; git config --global core.excludesFile '~/link';"
    "git config --global core.attributesFile ~/attributes",
    "info": "mv ~/ignore .git/info/exclude; mv ~/attributes .git/info",
    "in the repository": "mv ~/ignore .gitignore; mv ~/attributes .gitattributes; git add .git?*; git commit -qm Rules",
    "line endings": "git config --global core.autocrlf input",
}


@pytest.mark.parametrize("folder", ["", "sub"])
@pytest.mark.parametrize("place", RULES)
def test_rules_and_line_endings_give_the_users_tree(user, session, person, place, folder):
    (person / "ignore").write_text("\ufeff*.private\r\n/sub/mine\n")
    (person / "attributes").write_text("*.txt text\n/s*/deep/* text\n/other text\n")
    shell(user, RULES[place])
    work = "mkdir deep; for f in a.private mine new.txt deep/f other; do printf 'a\\r\\n' >$f; done; git add -A ."
    sandbox = session(user / folder).sync()
    sandbox(f"{work}; git commit -qm New")
    shell(user / folder, f"{work}; git commit -qm New")
    assert git(user, "diff", "--stat", "HEAD", sandbox.bring_back()) == ""


def test_a_rule_file_in_the_working_tree_is_named_and_not_copied(user, session):
    shell(user, "echo '*.private' >.env; git config core.excludesFile .env")
    sandbox = session(user).sync()
    assert sandbox(f"git check-ignore a.private; grep -rl '[*].private' {sandbox.private.export} || :") == "a.private\n"


@pytest.mark.parametrize(
    "trick",
    [
        "git config core.excludesFile ~/host",
        "git config core.attributesFile ../person/host",
        "git config include.path ~/host",
        "git config includeIf.onbranch:main.path '~/host'",
        "ln -s ~/host .git/link; git config include.path link",
        "ln -s ~/host link; git config core.excludesFile link",
        "ln -s ~/host .git/info/link; git config core.excludesFile .git/info/link",
        "ln -sf ~/host .git/info/exclude; ln -s ~/host .git/info/attributes; ln -s ~/host .git/info/sparse-checkout",
        "git config http.extraHeader private-text; git config core.excludesFile .git/config",
        "for key in alias.x core.editor core.pager credential.helper user.signingKey merge.x.driver filter.x.clean; do "
        "git config --global $key private-text; done",
    ],
)
def test_no_host_file_program_or_credential_goes_in(user, session, person, trick):
    (person / "host").write_text('[user]\nname = private-text\n[filter "private-text"]\nclean = cat\n')
    shell(user, trick)
    for sandbox in (session(user).sync(), session(user / "sub").sync()):
        assert sandbox(f"grep -rl private-text .git {sandbox.private.export} || :; git config user.name") == "Global\n"


def test_the_user_hears_what_was_refused(user, session, person):
    (person / "host").write_text(NAME)
    shell(user, "git config core.excludesFile ~/host; git config include.path ~/host")
    first, second = session(user).sync().missing
    assert "includes a file outside it" in first
    assert f"does not get {person}/host" in second


def test_an_include_that_is_no_config_is_passed_over(user, session, person):
    (person / "host").write_text("no config: at all\n")
    shell(user, "git config include.path ~/host")
    assert session(user).sync()("git config user.name; git log --oneline | wc -l").split() == ["Global", "2"]


def test_sparse_patterns_follow_the_user(user, session):
    commit(user, {"far/c.txt": "c\n"})
    sandbox = session(user).sync()
    sandbox("git commit -qm Agent --allow-empty")
    git(user, "sparse-checkout", "set", "sub")
    look = "git status -s; git reset -q --hard; git sparse-checkout list; ls"
    assert sandbox.sync().copy_files()(look) == "sub\na.txt\nsub\n"
    git(user, "sparse-checkout", "disable")
    assert sandbox.sync().copy_files()("echo new >far/c.txt; git status -s") == " M far/c.txt\n"


@given(st.text(st.characters(exclude_characters="\0", exclude_categories=["Cs"]), max_size=20))
def test_any_value_stays_a_value(value):
    text = config_text({"user.name": value, 'filter.a "b".c.required': "true"})
    listed = subprocess.run(["git", "config", "-f", "-", "-lz"], input=text, capture_output=True, check=True).stdout
    assert os.fsdecode(listed) == f'user.name\n{value}\0filter.a "b".c.required\ntrue\0'


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("*.bin a", ["*.bin a"]),
        ("build/", ["build/"]),
        ("!/a/b/c d", ["!/c d"]),
        ("c d/e", []),
        ("a/*/c/*.bin a", ["/c/*.bin a"]),
        ("a/** a", ["/** a"]),
        ("**/b/x a", ["/**/b/x a", "/x a"]),
        ("other/x a", []),
        ("a/b a", []),
    ],
)
def test_rules_from_above_are_rebased(rule, expected):
    assert (
        rebased(rule.encode(), ATTRIBUTE_RULE if rule.endswith(" a") else IGNORE_RULE, "a/b").decode().splitlines()
        == expected
    )
