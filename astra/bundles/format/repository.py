"""Captures and rebuilds enough of a git repository to have the same HEAD: that commit, its objects and the index.

Objects are stored as plain files, so git on the replaying host is never handed a stranger's pack, config or hook.
"""

import hashlib
import os
import re
import struct
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from astra.base.untrusted import paths
from astra.base.untrusted.checkout import read_git_config
from astra.base.untrusted.git import Git, GitError, clean_config
from astra.bundles.format.manifest import BadBundleError, Repository
from astra.storage.trees.objects import Entry
from astra.storage.trees.scratch import scratch_git
from astra.storage.trees.store import Store
from astra.workbench.guard.names import is_env_path

_KINDS = {"commit": 1, "tree": 2, "blob": 3}
_SUBMODULE = b"160000"
_FILES = re.compile(r"config|index|sharedindex\.\w+|astra-head")
_AUTOCRLF: dict[str, Literal["true", "input"]] = {"true": "true", "input": "input"}
_BATCH = 500


@dataclass
class CapturedRepository:
    repository: Repository
    tracked: set[str]
    """The tracked paths, relative to the workspace. A submodule's own path is among them."""
    files: dict[str, bytes]
    """The members `index` and `exclude`, and `KIND/ID` for each object that no starting file supplies."""


def capture(
    folder: str,
    git_dir: Mapping[str, bytes],
    objects: Iterable[Path],
    content: Callable[[str], bytes | None],
    is_secret: Callable[[bytes], object],
) -> CapturedRepository:
    """Capture the repository in `folder`, withholding the blobs of `.env` files and those that hold a secret.

    `git_dir` holds the files of the sandbox's git directory at the start. `content` returns a workspace file's bytes if
    the bundle includes it. Raises GitError if the `objects` folders no longer have what is needed.
    """
    inside = f"{folder}/".lstrip("/")
    _, commit, branch = [*os.fsdecode(git_dir.get("astra-head", b"")).rstrip("\n").split(" "), "", ""][:3]
    with scratch_git() as git:
        for name in filter(_FILES.fullmatch, git_dir):
            (git.git_dir / name).write_bytes(git_dir[name])
        (git.git_dir / "config").write_text(clean_config(config := read_git_config(git.git_dir)))
        (git.git_dir / "objects/info").mkdir()
        (git.git_dir / "objects/info/alternates").write_bytes(b"\n".join(map(os.fsencode, objects)))
        repository = Repository(
            folder=folder,
            commit=commit or None,
            branch=branch if branch.startswith("refs/heads/") else None,
            sha256=config.get("extensions.objectformat") == "sha256",
            ignores_modes=config.get("core.filemode") == "false",
            autocrlf=_AUTOCRLF.get(config.get("core.autocrlf", ""), "false"),
        )
        index = git("ls-files", "--stage", "-z")
        staged, wanted = list(_rows(index, 1)), dict[str, set[str]]()
        committed = list(_rows(git("ls-tree", "-rtz", commit), 2)) if commit else []
        for path, id in (*staged, *committed):
            wanted.setdefault(id, set()).add(path)
        for path, _ in staged:
            if (data := content(inside + path)) is not None:
                wanted.pop(_object_id(repository, "blob", data), None)
        roots = [commit, git("rev-parse", f"{commit}^{{tree}}").decode().strip()] if commit else []
        rules = git_dir.get("info/exclude", b"").splitlines(keepends=True)
        exclude = b"".join(rule for rule in rules if not (rule.startswith(b"#") or is_secret(rule)))
        files = {"index": index, "exclude": exclude}
        for id, kind, data in _read_objects(git, [*roots, *wanted]):
            if kind == "blob" and (all(map(is_env_path, (inside + path for path in wanted[id]))) or is_secret(data)):
                for path in wanted[id]:
                    repository.withheld.setdefault(path, []).append(id)
            else:
                files[f"{kind}/{id}"] = data
    tracked = {inside + os.fsdecode(row.partition(b"\t")[2]) for row in index.split(b"\0")[:-1]}
    return CapturedRepository(repository, tracked, files)


def rebuild(
    store: Store, repository: Repository, parts: Mapping[str, Entry], start: dict[str, Entry], workspace: Path
) -> None:
    """Create the repository in a workspace that nothing has run in yet. Its staged files are removed from `start`."""
    try:
        with paths.open_folder(workspace, repository.folder) as folder:
            os.mkdir(".git", dir_fd=folder)
        top = workspace / repository.folder.lstrip("/")
        git = Git(top / ".git", top)
        git("init", "-q", "--template=", f"--object-format={'sha256' if repository.sha256 else 'sha1'}")
        git("config", "core.filemode", str(not repository.ignores_modes).lower())
        git("config", "core.autocrlf", repository.autocrlf)
        (git.git_dir / "info").mkdir()
        (git.git_dir / "info/exclude").write_bytes(excluded(store, parts))
        index = store.read(parts["index"].id)
        staged = [path for path, _ in _rows(index, 1)]
        own = (start.pop(f"{repository.folder}/{path}".lstrip("/"), None) for path in staged)
        found = {("blob", entry.id) for entry in own if entry and not entry.is_folder}
        found |= {(name.partition("/")[0], entry.id) for name, entry in parts.items() if "/" in name and entry.is_file}
        _write_pack(git, repository, [(kind, id) for kind, id in found if kind in _KINDS], store)
        git("update-index", "-z", "--index-info", stdin=index)
        _stub_withheld_files(git, repository, staged)
        _point_head(git, repository)
    except (OSError, ValueError, KeyError, IndexError, GitError) as error:
        raise BadBundleError(f"its repository cannot be rebuilt ({str(error)[-300:]})") from error


def excluded(store: Store, parts: Mapping[str, Entry]) -> bytes:
    """Return the sandbox's `info/exclude`, if the bundle has one. For a subfolder, it holds the rules from above."""
    entry = parts.get("exclude")
    return store.read(entry.id) if entry and entry.is_file and entry.id else b""


def _rows(listing: bytes, column: int) -> Iterator[tuple[str, str]]:
    """Yield the path and object id of each row of a git listing. Submodules are skipped: each is its own repository."""
    for row in listing.split(b"\0")[:-1]:
        fields, _, path = row.partition(b"\t")
        if not fields.startswith(_SUBMODULE):
            yield os.fsdecode(path), fields.split()[column].decode()


def _object_id(repository: Repository, kind: str, data: bytes) -> str:
    return _hash(repository, b"%b %d\0%b" % (kind.encode(), len(data), data)).hexdigest()


def _hash(repository: Repository, data: bytes = b"") -> "hashlib._Hash":
    return hashlib.new("sha256" if repository.sha256 else "sha1", data)


def _read_objects(git: Git, ids: list[str]) -> Iterator[tuple[str, str, bytes]]:
    for start in range(0, len(ids), _BATCH):
        answer, at = git("cat-file", "--batch", stdin="\n".join(ids[start : start + _BATCH]).encode()), 0
        while at < len(answer):
            body = answer.index(b"\n", at) + 1
            id, kind, *size = answer[at:body].decode().split()
            if not size:
                raise GitError(f"The repository no longer has the object {id[:12]}.")
            at = body + int(size[0]) + 1
            yield id, kind, answer[body : at - 1]


def _write_pack(git: Git, repository: Repository, objects: list[tuple[str, str]], store: Store) -> None:
    """Write the objects as one pack. It has no deltas, so it cannot expand beyond the files that it was made from."""

    def pieces() -> Iterator[bytes]:
        yield b"PACK" + struct.pack(">II", 2, len(objects))
        for kind, id in objects:
            data = store.read(id)
            head, size = [_KINDS[kind] << 4 | len(data) & 15], len(data) >> 4
            while size:
                head[-1] |= 128
                head.append(size & 127)
                size >>= 7
            yield bytes(head) + zlib.compress(data, 0)

    pack, digest = git.git_dir / "objects/pack/pack-start.pack", _hash(repository)
    with pack.open("wb") as file:
        for piece in pieces():
            digest.update(piece)
            file.write(piece)
        file.write(digest.digest())
    git("index-pack", str(pack), timeout=900)


def _stub_withheld_files(git: Git, repository: Repository, staged: list[str]) -> None:
    """Tell git to skip each withheld file, and store an empty blob under its id so that commits still work."""
    for id in {id for ids in repository.withheld.values() for id in ids}:
        (git.git_dir / "objects" / id[:2]).mkdir(exist_ok=True)
        (git.git_dir / "objects" / id[:2] / id[2:]).write_bytes(zlib.compress(b"blob 0\0"))
    skipped = "".join(f"{path}\0" for path in repository.withheld.keys() & set(staged))
    git("update-index", "-z", "--skip-worktree", "--stdin", stdin=os.fsencode(skipped))


def _point_head(git: Git, repository: Repository) -> None:
    if repository.branch:
        git("symbolic-ref", "HEAD", repository.branch)
    if repository.commit:
        (git.git_dir / "shallow").write_text(f"{repository.commit}\n")
        git("update-ref", *(["--no-deref"] * (not repository.branch)), "HEAD", repository.commit)
