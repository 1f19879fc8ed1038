"""Where a link in the user's folder leads. A rule that protects the link has to cover those paths too."""

import os
import posixpath
from collections.abc import Iterator
from pathlib import Path

from astra.storage.trees.rules import parents_and_self

_MAX_HOPS = 40


def destinations(workspace: Path, path: str) -> set[str]:
    """Return each path in the workspace that `path` becomes as its links are resolved in turn. They need not exist."""
    forms = [*_hops(workspace, path), os.path.relpath(os.path.realpath(workspace / path), workspace)]
    return {form for form in forms if form not in (path, ".", "..") and not form.startswith("../")}


def _hops(workspace: Path, path: str) -> Iterator[str]:
    for _ in range(_MAX_HOPS):
        link = next((part for part in parents_and_self(path) if os.path.islink(workspace / part)), None)
        try:
            target = link and os.path.join(workspace, posixpath.dirname(link), os.readlink(workspace / link))
        except OSError:
            return
        if not (link and target):
            return
        yield (path := os.path.relpath(target + path[len(link) :], workspace))
