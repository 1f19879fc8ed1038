"""The user's git settings that decide what a commit holds, read as data from every level of their config."""

import codecs
import os
import re
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from astra.base.untrusted import paths
from astra.base.untrusted.checkout import Checkout, read_git_config
from astra.base.untrusted.git import Git, GitError, inspecting

_HARMLESS = re.compile(
    r"(user|author|committer)\.(name|email)"
    r"|core\.(autocrlf|eol|safecrlf|checkroundtripencoding|whitespace|filemode|symlinks|ignorecase|precomposeunicode)"
    r"|core\.comment(char|string)|commit\.cleanup|i18n\.commitencoding|apply\.(whitespace|ignorewhitespace)"
    r"|merge\.(conflictstyle|ff|log|renormalize|renames|renamelimit|directoryrenames)"
    r"|diff\.(algorithm|renames|renamelimit)|rebase\.(autosquash|backend|rebasemerges|updaterefs)"
)
"""The settings that astra passes on. None of them names a program or a file, or holds a credential."""
_ROLES = ("author.name", "author.email", "committer.name", "committer.email")
_DRIVER = re.compile(r"filter\.(.+)\.(clean|smudge|process)")
_LOCATIONS = ("GIT_DIR", "GIT_COMMON_DIR", "GIT_WORK_TREE", "GIT_CONFIG")
_DEFAULT_FILES = {"core.excludesfile": "ignore", "core.attributesfile": "attributes"}
_Entry = tuple[str, str, str, str]
"""A setting's scope, origin, key and value."""


@dataclass(frozen=True)
class UserConfig:
    """The settings that hold in one checkout. Section and key names are in lower case."""

    checkout: Checkout
    values: dict[str, str] = field(default_factory=dict)
    """All that the user's git obeys. Use these on the host only."""
    shareable: dict[str, str] = field(default_factory=dict)
    """The same, without what the repository's config includes from files outside the repository."""
    personal: dict[str, str] = field(default_factory=dict)
    """Those of the system, the user's home and the environment, which a repository cannot forge."""

    @property
    def filters(self) -> set[str]:
        """The names of the filters for which the user's git runs a program."""
        return {found[1] for key, value in self.values.items() if value and (found := _DRIVER.fullmatch(key))}

    def file(self, key: str, values: Mapping[str, str]) -> Path:
        """Return the file that `core.excludesfile` or `core.attributesfile` names in `values`, or git's default."""
        return _rules_file(key, values, self.checkout.top)


def read_user_config(checkout: Checkout) -> UserConfig:
    """Ask git, which follows includes and their conditions, and runs no program to do so."""
    config = UserConfig(checkout)
    homes = [Path(os.path.realpath(folder)) for folder in (checkout.top, checkout.common_dir)]
    for scope, origin, key, value in config_entries(checkout):
        config.values[key] = value
        if is_personal := scope not in ("local", "worktree"):
            config.personal[key] = value
        if is_personal or any(map(Path(os.path.realpath(origin.removeprefix("file:"))).is_relative_to, homes)):
            config.shareable[key] = value
    return config


def config_entries(checkout: Checkout | None) -> list[_Entry]:
    """Return all settings that hold in a checkout, or outside any. Those that take precedence come last."""
    email = [("command", "", "user.email", value)] if (value := os.environ.get("EMAIL")) else []
    variables = ((key, os.environ.get(f"GIT_{key.replace('.', '_').upper()}")) for key in _ROLES)
    return [*email, *_configured(checkout), *(("command", "", key, value) for key, value in variables if value)]


def settings_of(checkout: Checkout | None) -> dict[str, str]:
    return {key: value for _, _, key, value in config_entries(checkout)}


def ignore_rules_of(checkout: Checkout | None) -> bytes:
    """Return the rules of the user's own ignore file, for use on the host only."""
    top = checkout.top if checkout else Path("/")
    with suppress(GitError):
        return read_rules(_rules_file("core.excludesfile", settings_of(checkout), top))
    return b""


def identity(values: Mapping[str, str]) -> dict[str, str]:
    return {key: values[key] for key in ("user.name", "user.email", *_ROLES) if key in values}


def harmless(values: Mapping[str, str]) -> dict[str, str]:
    return {key: value for key, value in values.items() if _HARMLESS.fullmatch(key)}


def config_text(values: Mapping[str, str]) -> bytes:
    """Write a config file that has exactly these settings, whatever characters they hold."""

    def quoted(text: str) -> str:
        return '"' + re.sub(r'["\\]', r"\\\g<0>", text).replace("\n", r"\n") + '"'

    lines = []
    for key, value in values.items():
        section, *middle, name = key.split(".")
        header = f"{section} {quoted('.'.join(middle))}" if middle else section
        lines.append(f"[{header}]\n\t{name} = {quoted(value)}\n")
    return os.fsencode("".join(lines))


def read_rules(path: Path) -> bytes:
    """Read an ignore or attributes file, which may be a link, as dotfiles often are. A missing one is empty."""
    real = Path(os.path.realpath(path))
    return (paths.read(real.parent, real.name) or b"").removeprefix(codecs.BOM_UTF8)


@contextmanager
def inspecting_as_user(config: UserConfig) -> Iterator[Git]:
    """Like `inspecting`, but git also has the user's identity, line endings, ignore rules and attributes.

    It has none of their filters, so it must not add or check out a path that `filtered_paths` returns.
    """
    with inspecting(config.checkout) as git:
        assert git.objects
        view, settings = git.objects.parent, harmless(config.values)
        for key, name in _DEFAULT_FILES.items():
            (view / name).write_bytes(read_rules(config.file(key, config.values)))
            settings[key] = str(view / name)
        (view / "info/attributes").write_bytes(paths.read(config.checkout.common_dir, "info/attributes") or b"")
        with (view / "config").open("ab") as file:
            file.write(config_text(settings))
        yield git


def filtered_paths(git: Git, config: UserConfig, names: Iterable[str], *, cached: bool = False) -> dict[str, str]:
    """Return the filter's name for each of these paths that the user's git would filter, such as `lfs`.

    `git` comes from `inspecting_as_user`. With `cached`, the attributes are the index's and not the working tree's.
    git-crypt counts even where it is locked and so has no program, since its files must never be stored in the plain.
    """
    question = os.fsencode("".join(f"{name}\0" for name in names))
    fields = os.fsdecode(git("check-attr", *["--cached"] * cached, "-z", "--stdin", "filter", stdin=question)).split(
        "\0"
    )
    found, known = zip(fields[0::3], fields[2::3], strict=False), config.filters
    return {path: name for path, name in found if name in known or name.startswith("git-crypt")}


def _rules_file(key: str, values: Mapping[str, str], top: Path) -> Path:
    default = Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config", "git", _DEFAULT_FILES[key])
    return Path(os.path.normpath(top / os.path.expanduser(values.get(key, default))))


def _configured(checkout: Checkout | None) -> list[_Entry]:
    if not checkout:
        return _list(os.devnull)
    with suppress(GitError):
        return _list(str(checkout.git_dir))
    # The repository's config may include a pipe, or a file that is no config at all.
    own = read_git_config(checkout.common_dir).items()
    return [*_list(os.devnull), *(("local", f"{checkout.common_dir}/config", key, value) for key, value in own)]


def _list(git_dir: str) -> list[_Entry]:
    environment = {name: value for name, value in os.environ.items() if name not in _LOCATIONS} | {"GIT_DIR": git_dir}
    command = ["git", "config", "--show-scope", "--show-origin", "--list", "-z"]
    try:
        done = subprocess.run(command, input=b"", capture_output=True, cwd="/", env=environment, timeout=5, check=True)
    except (OSError, subprocess.SubprocessError) as error:
        raise GitError("git cannot read your settings. `git config --list` says why.") from error
    fields = os.fsdecode(done.stdout).split("\0")
    rows = zip(fields[0::3], fields[1::3], (entry.partition("\n") for entry in fields[2::3]), strict=False)
    return [(scope, origin, key, value if has_value else "true") for scope, origin, (key, has_value, value) in rows]
