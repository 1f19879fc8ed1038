"""Giving mounts to Podman, which joins their fields with commas and parses that text again."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from astra.errors import SandboxError

MISREAD = re.compile(r'[,"\r\n]')
"""In a path, these would let the name of a repository's file choose the options of a mount, and even its source."""


def mount_settings(mounts: Iterable[Mapping[str, Any]]) -> dict[str, list[Any]]:
    """Return `Mounts` and `Binds`. The second is split at colons instead, and only there can a volume start empty."""
    kept, binds = [], []
    for mount in mounts:
        paths = (mount["Source"], mount["Target"])
        is_misread, starts_empty = MISREAD.search("".join(paths)), mount.get("VolumeOptions", {}).get("NoCopy")
        if (is_misread or starts_empty) and ":" not in "".join(paths):
            options = ["ro" if mount.get("ReadOnly") else "rw", *(["nocopy"] if starts_empty else [])]
            binds.append(":".join([*paths, ",".join(options)]))
        elif is_misread:
            raise SandboxError(
                f"Podman cannot mount {paths[0]!r} at {paths[1]!r}, as the names have both a colon and a comma, "
                "quote or line break. Rename it."
            )
        else:
            kept.append(mount)
    return {"Mounts": kept, "Binds": binds}
