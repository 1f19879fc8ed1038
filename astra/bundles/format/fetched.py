"""Packs what set-up and installs put in the container, and restores it in a replay that has no network."""

import os
import posixpath
import re
import tarfile
from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

from astra.base.mounts import EXTRA_MOUNTS, WORKSPACE
from astra.bundles.format.archive import Bundle
from astra.bundles.format.manifest import BadBundleError
from astra.project.command_hints import simple_commands
from astra.storage.trees.changes import Change
from astra.storage.trees.copies import with_changes
from astra.storage.trees.objects import EMPTY
from astra.storage.trees.store import Store
from astra.storage.trees.tar import members, write_tar
from astra.workbench.guard.names import is_env_path
from astra.workbench.history.timeline import ContainerDelta
from astra.workbench.workbench import Workbench

_FETCHES = re.compile(
    r"(?:^|[ /])(?:pip[\d.]*|pipx|uv|poetry|pdm|pipenv|conda|mamba|npm|pnpm|yarn|bun|cargo|go|gem|bundle|composer)"
    r"(?: -\S+| pip| mod| tool)* (?:install|i|ci|add|sync|fetch|get|download|update)(?: |$)"
)
_NEVER_BUNDLED = re.compile(
    rf"{re.escape(EXTRA_MOUNTS)}(/.*)?|{WORKSPACE}(/.*)?/\.git(/.*)?"
    r"|(/root|/home/[^/]+)/(\.netrc|\.npmrc|\.pypirc|\.git-credentials|\.ssh(/.*)?|\.cargo/credentials.*|.*/pip\.conf)",
    re.DOTALL,
)
_MAX_PATHS = 2_000_000


class Fetched(NamedTuple):
    """What one step changed in the container, and in the workspace's dependency folders."""

    deltas: list[ContainerDelta]
    dependencies: list[Change]

    @property
    def is_lost(self) -> bool:
        return any(delta.lost for delta in self.deltas)


def is_fetch(command: str) -> bool:
    """Return whether the command has a package manager download dependencies."""
    return any(_FETCHES.search(" ".join(words[:8])) for words in simple_commands(command))


def parts(store: Store, owner: str, number: int, fetched: Fetched, uid: int) -> list[tuple[str, Iterable[bytes]]]:
    """Build the bundle's members for what one step fetched. `uid` is the user that the step ran as."""
    deltas, changes = fetched
    lists = (os.fsdecode(store.read(delta.deleted)) for delta in deltas if delta.deleted)
    deleted = [path for paths in lists for path in paths.split("\0")]
    deleted += (f"{WORKSPACE}/{change.path}" for change in changes if change.before and not change.is_folder)
    deleted += (f"{WORKSPACE}/{change.path}" for change in changes if not change.after and change.is_folder)
    tars = [store.chunks(delta.written) for delta in deltas if delta.written]
    tars.append(write_tar(store, with_changes(store, owner, EMPTY, changes), under=WORKSPACE[1:], uid=uid, gid=uid))
    gone = os.fsencode("\0".join(filter(_may_bundle, deleted)))
    return [(f"fetched/{number}.tar", _sanitised_tar(tars)), (f"fetched/{number}.deleted", [gone])]


def has(bundle: Bundle, number: int) -> bool:
    """Return whether the bundle holds what the step with this number fetched."""
    return f"fetched/{number}.tar" in bundle.names


def restore(bundle: Bundle, number: int, workbench: Workbench, home: str) -> None:
    """Put what a step fetched into the sandbox. The recorded user's files go to the sandbox's user and `home`."""
    environment, store, owner = bundle.manifest.environment, workbench.timeline.trees, workbench.session.id
    uid, gid = map(int, workbench.user.split(":"))
    tar = _sanitised_tar([bundle.pieces(f"fetched/{number}.tar")], (environment.uid, uid, gid))
    deleted = bundle.read(f"fetched/{number}.deleted", 64 << 20)
    delta = ContainerDelta(base="", written=store.put_stream(owner, tar))
    delta.deleted = store.put_stream(owner, [deleted]) if deleted else None
    workbench.restore(delta, {environment.home: home} if environment.home else {})


def _absolute(name: str) -> str:
    return posixpath.normpath(f"/{name.lstrip('/')}")


def _may_bundle(name: str) -> bool:
    path = _absolute(name)
    return not (_NEVER_BUNDLED.fullmatch(path) or is_env_path(posixpath.basename(path)))


def _sanitised_tar(tars: Iterable[Iterable[bytes]], owners: tuple[int, int, int] | None = None) -> Iterator[bytes]:
    """Join the tars into one that has no credentials, devices, setuid bits or extended attributes.

    `owners` holds the recorded user's uid, followed by the uid and gid to give that user's files.
    """
    try:
        for count, (archive, member) in enumerate(found for tar in tars for found in members(tar)):
            if count > _MAX_PATHS:
                raise BadBundleError(f"one step fetched more than {_MAX_PATHS:,} files")
            if _may_bundle(member.name) and (member.isreg() or member.isdir() or member.issym() or member.islnk()):
                yield from _sanitised_member(archive, member, owners)
    except (tarfile.TarError, ValueError, OverflowError) as error:
        raise BadBundleError(f"what it fetched is damaged ({error})") from error
    yield bytes(2 * tarfile.BLOCKSIZE)


def _sanitised_member(
    archive: tarfile.TarFile, member: tarfile.TarInfo, owners: tuple[int, int, int] | None
) -> Iterator[bytes]:
    plain = tarfile.TarInfo(member.name)
    plain.type, plain.linkname, plain.mode, plain.mtime = (
        member.type,
        member.linkname,
        member.mode & 0o1777,
        member.mtime,
    )
    plain.uid, plain.gid = owners[1:] if owners and _belongs_to_user(member, owners[0]) else (member.uid, member.gid)
    plain.size = member.size if member.isreg() else 0
    yield plain.tobuf()
    if plain.size and (data := archive.extractfile(member)):
        yield from iter(partial(data.read, 1 << 18), b"")
        yield bytes(-plain.size % tarfile.BLOCKSIZE)


def _belongs_to_user(member: tarfile.TarInfo, uid: int) -> bool:
    """Return whether the file is the recorded user's. If that was root, only its home and the workspace count."""
    return member.uid == uid and bool(uid or f"{_absolute(member.name)}/".startswith((f"{WORKSPACE}/", "/root/")))
