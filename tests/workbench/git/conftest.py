import os

import pytest

from tests.workbench.git.sessions import Session, make_repository


@pytest.fixture(autouse=True)
def person(tmp_path, monkeypatch):
    """The user's home, with a git config of their own."""
    monkeypatch.setenv("DOCKER_CONFIG", os.environ.get("DOCKER_CONFIG") or os.path.expanduser("~/.docker"))
    (home := tmp_path / "person").mkdir()
    (home / ".gitconfig").write_text("[user]\nname = Global\nemail = global@example.org\n")
    for name, value in {
        "HOME": home,
        "XDG_CONFIG_HOME": home / ".config",
        "GIT_CONFIG_SYSTEM": home / "system",
    }.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setenv("GIT_EDITOR", "true")
    return home


@pytest.fixture
def user(tmp_path):
    return make_repository(tmp_path / "user")


@pytest.fixture
def session(tmp_path):
    numbers = iter(range(100))
    return lambda workspace, hidden=(): Session(workspace, tmp_path / f"session{next(numbers)}", hidden)
