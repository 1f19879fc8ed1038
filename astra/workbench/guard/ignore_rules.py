"""Asking git which paths its ignore rules match, with no repository and nothing of the workspace's config."""

import codecs
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from astra.base.untrusted import paths
from astra.base.untrusted.checkout import find_checkout
from astra.base.untrusted.user_config import ignore_rules_of
from astra.storage.trees.objects import Entry
from astra.storage.trees.rules import git_folder, parents_and_self
from astra.storage.trees.scratch import scratch_git
from astra.storage.trees.store import Store

_PROBE = "astra-probe"
"""A path that is always ignored and always asked about, since `git check-ignore` fails if nothing matches."""


def rules_of(store: Store, files: Iterable[tuple[str, Entry]], excludes: Mapping[str, bytes]) -> dict[str, bytes]:
    """Collect the ignore rules by folder.

    `excludes` has each repository's `info/exclude`, which `.gitignore` overrides.
    """
    rules = dict(excludes)
    for path, entry in files:
        folder, _, name = path.rpartition("/")
        if name == ".gitignore" and entry.is_file and entry.id and not git_folder(path):
            rules[folder] = rules.get(folder, b"") + b"\n" + store.read(entry.id).removeprefix(codecs.BOM_UTF8)
    return rules


def ignored(candidates: Iterable[tuple[str, Entry]], rules: Mapping[str, bytes], workspace: Path) -> set[str]:
    """Return the ignored candidates, going by `rules`, the user's global rules and those of an enclosing repository."""
    checkout = find_checkout(workspace) if workspace.is_dir() else None
    top = checkout.top if checkout else workspace
    inside = "".join(f"{name}/" for name in workspace.relative_to(top).parts)
    above = ["", *parents_and_self(inside.rstrip("/"))[:-1]] if inside else []
    outer_excludes = paths.read(checkout.common_dir, "info/exclude") if checkout and inside else None
    layers = [
        ("", ignore_rules_of(checkout)),
        ("", (outer_excludes or b"").removeprefix(codecs.BOM_UTF8)),
        *((folder, (paths.read(top, f"{folder}/.gitignore") or b"").removeprefix(codecs.BOM_UTF8)) for folder in above),
        *((inside + folder, text) for folder, text in rules.items()),
    ]
    return _matching(candidates, layers, inside)


def ignored_by(candidates: Iterable[tuple[str, Entry]], rules: Mapping[str, bytes]) -> set[str]:
    """Return the candidates that `rules` alone ignore."""
    return _matching(candidates, rules.items(), "")


def _matching(candidates: Iterable[tuple[str, Entry]], layers: Iterable[tuple[str, bytes]], inside: str) -> set[str]:
    """Write each folder's rules into a temporary repository and ask git. `inside` is the workspace's prefix there."""
    asked = {f"./top/{inside}{path}{'/' * entry.is_folder}": path for path, entry in candidates}
    with scratch_git() as git:
        (git.work_tree / ".gitignore").write_text(f"/{_PROBE}\n")
        for folder, text in layers:
            (git.work_tree / "top" / folder).mkdir(parents=True, exist_ok=True)
            with (git.work_tree / "top" / folder / ".gitignore").open("ab") as file:
                file.write(text + b"\n")
        question = os.fsencode("\0".join([_PROBE, *asked]))
        answer = git("check-ignore", "--no-index", "-z", "--stdin", stdin=question, timeout=600)
    return {asked[name] for name in os.fsdecode(answer).split("\0") if name in asked}
