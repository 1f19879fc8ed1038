"""Files under a filter, such as LFS or git-crypt, whose programs run neither in the sandbox nor for astra.

In the sandbox, `filter.sh` stands in for every filter. It does the work of LFS itself. Of any other filter it knows
only that the user's file is the working form of the index's blob, so a change to such a file cannot be committed.
"""

import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from astra.base.files import write_atomically
from astra.base.untrusted import paths
from astra.base.untrusted.git import Git, GitError
from astra.base.untrusted.user_config import UserConfig, filtered_paths
from astra.storage.trees.objects import Entry
from astra.storage.trees.store import Store
from astra.workbench.git import lfs, packs
from astra.workbench.git.plain_copies import COMPARED_BYTES, PlainTexts

ABSENT = b"This file needs a git filter that only the user can run, so its content is not in the sandbox.\n"
"""What a checkout in the sandbox writes for a filtered file that the user lacks. It never reaches their folder."""
_MAX_FILE = 1 << 31
_MAX_PATHSPECS = 1000


class FilteredFile(NamedTuple):
    path: str
    """Its path in the repository."""
    blob: str
    filter: str


def is_absent(store: Store, entry: Entry | None) -> bool:
    """Whether a file of the sandbox's is only the text `ABSENT`."""
    return bool(entry and entry.is_file and entry.id and entry.size == len(ABSENT) and store.read(entry.id) == ABSENT)


def tracked_filtered_files(git: Git, config: UserConfig, prefix: str) -> list[FilteredFile]:
    """Return the filtered files in the index, under `prefix`.

    Many users have LFS set up for all their repositories. It leaves a store in each one where it has run, so in the
    others git need not be asked.
    """
    if not config.filters - {"lfs"} and not (config.filters and Path(*lfs.store_of(config, config.values)).is_dir()):
        return []
    blobs = dict(_staged(git, [prefix] if prefix else []))
    return [FilteredFile(path, blobs[path], name) for path, name in filtered_paths(git, config, blobs).items()]


def export_filtered_files(
    git: Git, config: UserConfig, files: list[FilteredFile], prefix: str, export: Path, cache: Path
) -> None:
    """Give `filter.sh` the LFS objects, and in `plain` the user's content of each file, by its path and by its blob."""
    in_lfs = {file.path: file.blob for file in files if lfs.is_plain_lfs(config, file.filter)}
    has_lfs = "lfs" in config.filters and Path(*lfs.store_of(config, config.values)).is_dir()
    objects = lfs.export_objects(git, config, export, cache, in_lfs) if has_lfs else {}
    (folder := export / "plain").mkdir(exist_ok=True)
    for path, blob, _ in files:
        by_path = folder / hashlib.sha256(os.fsencode(path[len(prefix) :].lstrip("/"))).hexdigest()
        if path in objects:
            _link(objects[path], by_path)
        elif path not in in_lfs and (data := paths.read(config.checkout.top, path, _MAX_FILE)) is not None:
            write_atomically(by_path, data, 0o644)
            _link(by_path, folder / blob)


def check_commits(git: Git, inner: Git, config: UserConfig, export: Path, prefix: str, tip: str) -> set[lfs.Pointer]:
    """Raise if a commit of the agent's holds a file unfiltered. Returns the LFS pointers that its commits add.

    `git` is on the user's repository, and its index is replaced. `inner` is on the export, and has the new objects.
    A stored form is known to be one only if the user's own history or index has it under a filter.
    """
    users = replace(inner, objects=export / "objects")
    commits = _absent(users, inner("rev-list", tip, "--not", "--all").decode().split())
    changes = set(_changes(inner, commits, "-c"))
    start = f"{prefix}/".lstrip("/")
    names = sorted({start + path for path, _ in changes})
    # The agent can edit the attributes, both in its commits and in the user's folder.
    in_index, in_folder = (filtered_paths(git, config, names, cached=cached) for cached in (True, False))
    (git.git_dir / "index").unlink(missing_ok=True)  # It was a link to the user's own.
    (on_tip := replace(git, objects=inner.objects))("read-tree", f"--prefix={start}", tip)
    in_tip = filtered_paths(on_tip, config, names, cached=True)
    found = [(path[len(start) :], name) for each in (in_index, in_folder, in_tip) for path, name in each.items()]
    others = {path: name for path, name in found if not lfs.is_plain_lfs(config, name)}
    _refuse_plain_copies(inner, users, export, {(path, blob) for path, blob in changes if blob and path not in others})
    if not found:
        return set()
    in_lfs = {path for path, name in found if lfs.is_plain_lfs(config, name)}
    pointers = lfs.pointers_among(inner, {blob for path, blob in changes if blob and path in in_lfs})
    # Taking a file out of LFS is no leak, so there only the attributes that the commits end with count.
    still_in_lfs = {path for path in in_lfs if start + path in (in_folder if prefix else in_tip)}
    doubtful = {
        (path, blob) for path, blob in changes if path in others or (path in still_in_lfs and blob not in pointers)
    }
    if doubtful := {(path, blob) for path, blob in doubtful if blob}:
        sources = sorted({path for path, _ in doubtful} | others.keys())[:_MAX_PATHSPECS]
        stored = _stored_forms(inner, tip, commits, sources) | {hashlib.new(_hash_of(tip), b"blob 0\0").hexdigest()}
        if path := min((path for path, blob in doubtful if blob not in stored), default=""):
            raise GitError(
                f"They hold {path} without your git filter `{others.get(path, 'lfs')}`, which cannot run in the "
                "sandbox. Have the agent take that file out of its commits, and commit it yourself."
            )
    return {pointers[blob] for blob in _absent(users, pointers)}


def _refuse_plain_copies(inner: Git, users: Git, export: Path, changes: set[tuple[str, str]]) -> None:
    """Raise if one of these new blobs, each with its path, holds the content of a filtered file of the user's."""
    if not (exported := {file.name for file in export.glob("plain/*")}):
        return
    staged = dict(_staged(inner, []))
    sources = ((path, blob) for path, blob in staged.items() if blob in exported)
    plain = PlainTexts((path, paths.read(export, f"plain/{blob}", COMPARED_BYTES) or b"") for path, blob in sources)
    new = _absent(users, (blob for _, blob in changes)) if plain else set()
    changes = {(path, blob) for path, blob in changes if blob in new}
    data = packs.contents(inner, new | {staged[path] for path, _ in changes if path in staged})
    for path, blob in sorted(changes):
        if source := plain.source_of(data[blob], data.get(staged.get(path, ""), b"")):
            raise GitError(
                f"They hold the text of {source} in {path}, without your git filter. "
                "Have the agent take that file out of its commits."
            )


def _hash_of(id: str) -> str:
    return "sha1" if len(id) == 40 else "sha256"


def _stored_forms(inner: Git, tip: str, new_commits: set[str], names: list[str]) -> set[str]:
    """Return the blobs that the user's commits and index have at these paths."""
    specs = [f":(literal){name}" for name in names]
    touching = inner("rev-list", "--full-history", "--all", tip, "--", *specs, timeout=packs.TIMEOUT).decode().split()
    rows = (*_changes(inner, set(touching) - new_commits, "-m", "--", *specs), *_staged(inner, names))
    return {blob for _, blob in rows}


def _absent(git: Git, ids: Iterable[str]) -> set[str]:
    rows = git("cat-file", "--batch-check=", stdin=packs.lines(ids)).decode().splitlines()
    return {row.partition(" ")[0] for row in rows if row.endswith(" missing")}


def _changes(git: Git, commits: Iterable[str], *options: str) -> Iterator[tuple[str, str]]:
    """Yield each path that these commits change, with its new blob, or with "" if it is then no regular file."""
    words = ("diff-tree", "--stdin", "--no-commit-id", "--root", "--raw", "-r", "-z", "--no-renames", *options)
    fields = os.fsdecode(git(*words, stdin=packs.lines(commits), timeout=packs.TIMEOUT)).split("\0")
    for row, path in zip(fields[0::2], fields[1::2], strict=False):
        parts = row.split(" ")  # There is a colon, a mode and an id for each parent.
        yield path, parts[-2] if parts[row.count(":")].startswith("100") else ""


def _staged(git: Git, names: list[str]) -> Iterator[tuple[str, str]]:
    """Yield the path and the blob of each regular file in the index that is at or under one of `names`, if given."""
    for row in os.fsdecode(git("ls-files", "-sz", "--", *(f":(literal){name}" for name in names))).split("\0"):
        if row.startswith("100"):
            yield row.partition("\t")[2], row.split(" ")[1]


def _link(source: Path, target: Path) -> None:
    """Replace `target` in one step, since the sandbox may be reading it."""
    with suppress(FileNotFoundError):
        if target.samefile(source):
            return
    (draft := target.with_name("draft")).unlink(missing_ok=True)
    packs.share(source, draft)
    draft.replace(target)
