"""Reading the refs, HEAD and index of the user's repository for an export, and adding the objects that they reach."""

import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from astra.base.untrusted import paths
from astra.base.untrusted.checkout import Checkout
from astra.base.untrusted.git import Git, GitError, ask
from astra.workbench.git.export_objects import add_legacy_objects, add_packs
from astra.workbench.git.operation import Operation, read_operation
from astra.workbench.git.pack_cache import open_cache

BRANCH = "refs/heads/main"
_MAX_INDEX = 1 << 30


@dataclass
class Snapshot:
    """The state of a repository at one moment, apart from its objects."""

    files: dict[str, bytes] = field(default_factory=dict)
    """The files of the git directory, by name."""
    index_time: int | None = None
    """The index's modification time. git trusts an index entry only if the index is newer than the file."""
    operation: Operation = field(default_factory=Operation)


def snapshot_whole(git: Git, checkout: Checkout, export: Path, cache: Path) -> Snapshot:
    """Snapshot a repository whose top is in the workspace, and add its objects to the folder `export`."""
    found = _read_index(git, checkout)
    refs = git("for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/tags", "refs/remotes")
    ids = {name: id for id, _, name in (line.partition(" ") for line in os.fsdecode(refs).split("\n")[:-1])}
    branch = os.fsdecode((git.git_dir / "HEAD").read_bytes()).removeprefix("ref: ").strip()
    if not (commit := ids.get(branch, "")):
        commit = ask(git, "rev-parse", "-q", "--verify", "HEAD^{commit}")
        branch = ask(git, "symbolic-ref", "-q", "HEAD")
    if not (commit or branch):
        raise GitError("HEAD is damaged. `git fsck` says more.")
    staged = hashlib.sha256(git("ls-files", "--stage", "-vz")).hexdigest()
    found.operation = read_operation(git, checkout)
    tips = {*ids.values(), commit, *found.operation.commits} - {""}
    with open_cache(cache, git, checkout) as opened:
        index = hashlib.sha256(found.files["index"]).hexdigest() if "index" in found.files else ""
        current = opened.update(tips, index, commit)
        add_legacy_objects(opened.reader, export, tips, commit)
        add_packs(git, export, current)
    if shallow := paths.read(checkout.common_dir, "shallow", _MAX_INDEX):
        found.files["shallow"] = shallow
    found.files |= {
        "HEAD": os.fsencode(f"ref: {branch}\n" if branch else f"{commit}\n"),
        "packed-refs": refs,
        "astra-head": os.fsencode(f"{staged} {commit} {branch}\n"),
    }
    return found


def snapshot_subfolder(parent: Git, checkout: Checkout, export: Path, cache: Path, prefix: str) -> Snapshot:
    """Snapshot a workspace that is the subfolder `prefix` of a larger repository.

    It gets no history, only one commit with the folder's files, so that `git status` and `git diff` are still right.
    """
    if not (tree := ask(parent, "rev-parse", "-q", "--verify", f"HEAD:{prefix}")):
        return Snapshot()
    with open_cache(cache, parent, checkout) as opened:
        add_packs(parent, export, opened.update({tree}))
    start = f"tree {tree}\nauthor astra <astra@localhost> 0 +0000\ncommitter astra <astra@localhost> 0 +0000\n\nStart\n"
    git = Git(parent.git_dir, parent.work_tree, export / "objects")
    commit = git("hash-object", "-w", "-t", "commit", "--stdin", stdin=start.encode()).decode().strip()
    (git.git_dir / "index").unlink(missing_ok=True)  # It was a link to the user's own.
    git("read-tree", tree)
    return Snapshot(
        {
            "index": (git.git_dir / "index").read_bytes(),
            "packed-refs": f"{commit} {BRANCH}\n".encode(),
            "astra-head": f"- {commit} {BRANCH}\n".encode(),
        }
    )


def _read_index(git: Git, checkout: Checkout) -> Snapshot:
    """Read the index once and make `git` use that copy, as the user's git may replace it at any time."""
    found = Snapshot()
    (git.git_dir / "index").unlink(missing_ok=True)
    with suppress(OSError), paths.open_folder(checkout.git_dir) as folder, paths.open_file(folder, "index") as file:
        found = Snapshot({"index": file.read(_MAX_INDEX)}, os.fstat(file.fileno()).st_mtime_ns)
    if found.files:
        (git.git_dir / "index").write_bytes(found.files["index"])
    for path in checkout.git_dir.glob("sharedindex.*"):
        if data := paths.read(checkout.git_dir, path.name, _MAX_INDEX):
            found.files[path.name] = data
    return found
