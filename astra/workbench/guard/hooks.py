"""Files in the workspace that the host's git runs or obeys because its configuration says so."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from astra.base.untrusted import paths
from astra.base.untrusted.checkout import Checkout
from astra.base.untrusted.git import GitError
from astra.base.untrusted.user_config import config_entries

_HOOK_MANAGERS = {b"pre-commit.com": (".pre-commit-config.yaml",), b"lefthook": ("lefthook.yml", ".lefthook.yml")}
_HOOK_PREFIXES = ("pre-", "post-", "commit-", "prepare-", "applypatch-", "reference-", "push-", "fsmonitor-")


def configured_paths(checkout: Checkout, workspace: Path) -> set[str]:
    """Return those paths, whether or not they exist. Each comes both as it is named and with its links resolved."""
    found = set()
    for path in _named(checkout):
        for form in (Path(os.path.normpath(path)), Path(os.path.realpath(path))):
            if form != workspace and form.is_relative_to(workspace):
                found.add(form.relative_to(workspace).as_posix())
    return {path for path in found if ".git" not in path.split("/")}


def _named(checkout: Checkout) -> Iterator[Path]:
    """Yield the hooks, the included config files, the filesystem monitor and the config files of hook managers."""
    hooks = checkout.common_dir / "hooks"
    sources = (checkout.common_dir, "config"), (checkout.git_dir, "config.worktree"), (checkout.git_dir, "HEAD")
    for origin, key, value in _settings(checkout, *(paths.read(*source) for source in sources)):
        if key == "core.hookspath":
            hooks = checkout.top / os.path.expanduser(value)
        elif key.startswith("include") and key.endswith(".path"):
            yield origin.parent / os.path.expanduser(value)
        elif key == "core.fsmonitor" and "/" in value:
            yield checkout.top / value
    yield hooks
    with suppress(OSError):
        for name in os.listdir(hooks):
            if name.startswith(_HOOK_PREFIXES) and not name.endswith(".sample"):
                yield hooks / name  # It is often a link to a script in the repository.
                script = paths.read(hooks, name, limit=1 << 16) or b""
                for sign, files in _HOOK_MANAGERS.items():
                    yield from (checkout.top / file for file in files if sign in script)


@lru_cache(maxsize=64)
def _settings(checkout: Checkout, *_: bytes | None) -> list[tuple[Path, str, str]]:
    """Return each setting's file, key and value. git is asked again only when the further arguments change."""
    with suppress(GitError):
        return [(Path(origin.removeprefix("file:")), key, value) for _, origin, key, value in config_entries(checkout)]
    return []
