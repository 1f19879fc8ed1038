"""Adding objects to a session's export. None is ever removed, since the sandbox's own refs may need it."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from astra.base.untrusted.git import Git, GitError
from astra.workbench.git import packs
from astra.workbench.git.object_reader import ObjectReader

_MAX_OUTDATED = 16


def add_packs(git: Git, export: Path, current: list[Path]) -> None:
    """Link the cache's packs into the export, and merge those that the cache has dropped once there are many."""
    folder = export / "objects/pack"
    for pack in current:
        for file in packs.files_of(pack):
            packs.share(file, folder / file.name)
    names = {pack.name for pack in current}
    outdated = [pack for pack in packs.packs_in(folder) if pack.name not in names]
    if len(outdated) <= _MAX_OUTDATED:
        return
    digits = len(git("hash-object", "--stdin").strip())
    ids = {id for pack in outdated for id in packs.ids_of(pack, digits)}
    for pack in current:
        ids -= packs.ids_of(pack, digits)
    merged = packs.write_pack(replace(git, objects=export / "objects"), sorted(ids), folder)
    for file in packs.files_of(merged):
        file.chmod(0o644)
    for pack in outdated:
        if pack != merged:
            for file in reversed(packs.files_of(pack)):
                file.unlink()


def add_legacy_objects(reader: ObjectReader, export: Path, tips: set[str], commit: str) -> None:
    """Migrate an export of version 0.1.1, which read the user's objects in place and had none of its own.

    It gets the objects that its old refs reach and `tips` do not, as far as the user's repository still has them.
    """
    old = export / "repository"
    if not (old / "astra-head").exists() or packs.packs_in(export / "objects/pack"):
        return
    revisions = [line.partition(" ")[0] for line in os.fsdecode((old / "astra-refs").read_bytes()).splitlines()]
    revisions += os.fsdecode((old / "astra-head").read_bytes()).split(" ")[1:2]
    revisions += [f"^{tip}" for tip in tips] + [f"^{commit}^{{tree}}"] * bool(commit)
    options = ("--objects", "--no-object-names", "--indexed-objects", "--ignore-missing", "--missing=allow-any")
    git = replace(reader.git, git_dir=old)
    with suppress(GitError):
        listed = git("rev-list", *options, "--stdin", stdin=packs.lines(filter(None, revisions)), timeout=packs.TIMEOUT)
        reader.pack(listed.decode().split(), export / "objects/pack")
