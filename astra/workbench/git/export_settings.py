"""The user's settings, ignore rules and attributes, as the sandbox's git gets them."""

import codecs
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path

from astra.base.untrusted import paths
from astra.base.untrusted.user_config import UserConfig, config_text, harmless, read_rules
from astra.workbench.git import lfs
from astra.workbench.git.operation import name_of_operation

_SPARSE = ("core.sparsecheckout", "core.sparsecheckoutcone", "index.sparse")
IGNORE_RULE = re.compile(r"(?m)^(!?)([^#\s][^\r\n]*)()")
ATTRIBUTE_RULE = re.compile(r"(?m)^()([^#\s]\S*)(.*)")
"""A rule's groups are its negation, its pattern and the rest of its line."""


@dataclass
class SandboxSettings:
    values: dict[str, str] = field(default_factory=dict)
    exclude: bytes = b""
    """The ignore rules that the working tree's own files lack."""
    outer_attributes: bytes = b""
    """The attributes that the working tree's own files override."""
    info: dict[str, bytes] = field(default_factory=dict)
    """Further files of the git directory's `info` folder."""
    missing: list[str] = field(default_factory=list)
    """What the sandbox does not get, as sentences for the user."""


def sandbox_settings(config: UserConfig, prefix: str, mount: str, filters: Iterable[str]) -> SandboxSettings:
    """Choose the settings for a workspace whose path in the repository is `prefix`.

    `mount` is the export's folder in the container, and `filters` are the names of those that tracked files have.
    """
    checkout, shareable = config.checkout, config.shareable
    found = SandboxSettings(harmless(shareable) | {"core.attributesfile": f"{mount}/attributes"})
    if found.values.get("merge.conflictstyle") == "zdiff3":
        found.values["merge.conflictstyle"] = "diff3"  # The image's git may be older than 2.35, and would stop.
    if harmless(config.values) != harmless(shareable):
        found.missing.append(
            f"The git config of {checkout.top} includes a file outside it, whose settings the sandbox does not get. "
            "Include that file from your global config, with `includeIf`."
        )
    for name in sorted({*filters, *replace(config, values=shareable).filters}):
        kind = _kind_of_filter(config, name)
        found.values |= {f"filter.{name}.{way}": f"sh {mount}/filter.sh {way} {kind} %f" for way in ("clean", "smudge")}
        found.values[f"filter.{name}.required"] = "true"

    ignore = _personal_rules(config, "core.excludesfile", prefix, found) + _read(checkout.common_dir, "info/exclude")
    found.exclude = rebased(ignore, IGNORE_RULE, prefix)
    found.outer_attributes = rebased(
        _personal_rules(config, "core.attributesfile", prefix, found), ATTRIBUTE_RULE, prefix
    )
    folders = prefix.split("/") if prefix else []
    for depth in range(len(folders)):
        above, below = "/".join(folders[:depth]), "/".join(folders[depth:])
        found.exclude += rebased(_read(checkout.top, f"{above}/.gitignore"), IGNORE_RULE, below)
        found.outer_attributes += rebased(_read(checkout.top, f"{above}/.gitattributes"), ATTRIBUTE_RULE, below)
    found.info["attributes"] = rebased(_read(checkout.common_dir, "info/attributes"), ATTRIBUTE_RULE, prefix)
    if not prefix and (sparse := paths.read(checkout.git_dir, "info/sparse-checkout")) is not None:
        found.info["sparse-checkout"] = sparse
        found.values |= (switches := {key: shareable[key] for key in _SPARSE if key in shareable})
        found.info["astra-sparse"] = config_text(switches) + sparse  # This tells `git-sync.sh` of the user's changes.
    if not prefix and checkout.is_partial:
        # git accepts absent objects only if a remote has promised them.
        found.values |= {"remote.unfetched.promisor": "true", "remote.unfetched.url": "/dev/null"}
        found.missing.append(f"{checkout.top} is a partial clone. The sandbox lacks what you have not fetched.")
    if prefix and (operation := name_of_operation(checkout)):
        found.missing.append(f"The sandbox cannot finish your {operation} in a subfolder. Start in {checkout.top}.")
    return found


def patterns(start: str, names: Iterable[str]) -> bytes:
    """Return one line for each name, made of `start` and a glob that matches just that name."""
    globs = (re.sub(rb"[][*?\\ ]", rb"\\\g<0>", os.fsencode(name)).replace(b"\n", b"?") for name in names)
    return b"".join(b"%b%b\n" % (start.encode(), glob) for glob in globs)


def rebased(rules: bytes, syntax: re.Pattern[str], folder: str) -> bytes:
    """Rewrite ignore or attribute rules, so that in `folder` they match what they matched there from above."""

    def rewrite(line: re.Match[str]) -> str:
        negation, pattern, rest = line.groups()
        if "/" not in pattern.rstrip("/ "):
            return line[0]
        return "\n".join(f"{negation}/{tail}{rest}" for tail in _tails(pattern.removeprefix("/"), folder))

    return os.fsencode(syntax.sub(rewrite, os.fsdecode(rules))) if folder else rules


def _kind_of_filter(config: UserConfig, name: str) -> str:
    """Return the word that tells `filter.sh` how to stand in for a filter."""
    if lfs.is_plain_lfs(config, name):
        return "lfs"
    clean, smudge, process = (config.values.get(f"filter.{name}.{way}", "") for way in ("clean", "smudge", "process"))
    return "one-way" if clean and smudge in ("", "cat") and not process else "other"


def _tails(pattern: str, folder: str) -> Iterator[str]:
    """Yield what can be left of a glob once its start has matched `folder`."""
    parts, places = pattern.split("/"), {0}
    for name in folder.split("/"):
        for at, part in enumerate(parts[:-1]):
            if at in places and part == "**":
                places.add(at + 1)
        matched = (at for at in places if at < len(parts) and fnmatchcase(name, parts[at]))
        places = {at + (parts[at] != "**") for at in matched}
    return filter(None, ("/".join(parts[at:]) for at in sorted(places)))


def _personal_rules(config: UserConfig, key: str, prefix: str, found: SandboxSettings) -> bytes:
    """Read the file that the setting `key` names, or set `found` to name it if the sandbox has that file anyway.

    A repository's config can name any file of the host's, so it is believed only about the repository's own rules.
    """
    top, info = config.checkout.top, config.checkout.common_dir / "info"
    named, personal = config.file(key, config.shareable), config.file(key, config.personal)
    if not named.is_file():
        return b""
    if named.parent == info:
        return _read(info.parent, f"info/{named.name}")
    if not prefix and named.is_relative_to(top) and ".git" not in named.relative_to(top).parts:
        found.values[key] = named.relative_to(top).as_posix()
        return b""
    if os.path.realpath(named) != os.path.realpath(personal):
        found.missing.append(
            f"The sandbox does not get {named}, which the git config of {top} names. "
            f"Set {key} in your global config, or put the rules in {info}."
        )
    return _read(top, str(personal.relative_to(top))) if personal.is_relative_to(top) else read_rules(personal) + b"\n"


def _read(root: Path, path: str) -> bytes:
    """Read rules of the repository's, through no link, in a form that can be joined to other rules."""
    return (paths.read(root, path) or b"").removeprefix(codecs.BOM_UTF8) + b"\n"
