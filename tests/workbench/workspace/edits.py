"""Edits to a folder, made with none of astra's code. Each line written is unique and names its author."""

import os
import shutil
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from hypothesis import strategies as st

SHARED = "shared"
TOKEN = "ghp_" + "x7Kq" * 9
CACHES = {"__pycache__", "node_modules"}
DRAFT = ".astra-draft-"


class Edit(NamedTuple):
    kind: str
    path: str
    argument: object = None
    by_rename: bool = False


def _edits(kinds, paths, arguments=None):
    return st.builds(Edit, st.sampled_from(kinds), paths, st.none() if arguments is None else arguments, st.booleans())


_ORDINARY = ["a", "b", "d", "d/a", "d/b", "d/d", "d/d/a", "a/a"]
_SPECIAL = [".env", "d/.env", ".vscode/tasks.json", "d/.vscode/tasks.json", "d/__pycache__/a", "d/node_modules/a"]
ordinary = st.sampled_from(_ORDINARY)
edits = st.one_of(
    _edits(["insert", "replace", "cut"], st.just(SHARED), st.integers(0, 11)),
    _edits(["append", "overwrite"], ordinary),
    _edits(["remove", "mkdir", "link"], ordinary),
    _edits(["move"], ordinary, ordinary),
    _edits(["append", "remove"], st.sampled_from(_SPECIAL)),
)
users_edits = st.one_of(edits, _edits(["token"], ordinary))


def perform(root, edit, line):
    kind, path, argument, by_rename = edit
    found = read(root)
    if kind == "move" and path in found:
        os.rename(root / path, root.with_name("moving"))
        os.rename(root.with_name("moving"), clear(root, argument))
    elif kind == "remove" and path in found:
        clear(root, path)
    elif kind == "mkdir":
        clear(root, path).mkdir()
    elif kind == "link":
        clear(root, path).symlink_to(line)
    elif kind not in ("move", "remove"):
        is_file = found.get(path, ("",))[0] == "file"
        lines = list(found[path][1]) if is_file and kind != "overwrite" else []
        at = len(lines) if argument is None else argument
        lines[at : at + (kind in ("replace", "cut"))] = [] if kind == "cut" else [line]
        target = root / path if is_file else clear(root, path)
        written = root.with_name("saving") if by_rename else target
        written.write_text("".join(f"{line}\n" for line in lines))
        written.replace(target)


def clear(root, path):
    """Make `path` free, with real folders above it."""
    for parent in reversed(Path(path).parents[:-1]):
        if (root / parent).is_symlink() or not (root / parent).is_dir():
            (root / parent).unlink(missing_ok=True)
            (root / parent).mkdir()
    if (root / path).is_dir() and not (root / path).is_symlink():
        shutil.rmtree(root / path)
    (root / path).unlink(missing_ok=True)
    return root / path


def read(root, prefix=""):
    """The kind and the lines of each path. A link's target counts as its one line."""
    found = {}
    for entry in list(os.scandir(root / prefix)):
        path = prefix + entry.name
        if entry.is_symlink():
            found[path] = "link", (os.readlink(entry),)
        elif entry.is_dir():
            found |= {path: ("folder", ())} | read(root, f"{path}/")
        else:
            found[path] = "file", tuple(Path(entry).read_text().splitlines())
    return found


def placed(found):
    """Each (path, line) of what `read` has found."""
    return Counter((path, line) for path, (_, lines) in found.items() for line in lines)


def difference(before, after):
    """Unlike `after - before`, this keeps the negative counts."""
    return Counter({key: after[key] - before[key] for key in {*before, *after} if after[key] != before[key]})


def overlaps(path, others):
    """Whether `path` is one of `others`, or lies above or beneath one."""
    return any(f"{path}/".startswith(f"{other}/") or other.startswith(f"{path}/") for other in others)


def is_cache(path):
    return not CACHES.isdisjoint(path.split("/"))


def is_auto_run(path):
    return ".vscode" in path.split("/")
