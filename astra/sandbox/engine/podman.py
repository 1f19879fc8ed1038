"""The calls for which Podman needs something other than Docker does."""

import re
import tarfile
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from http import HTTPStatus
from typing import Any

from docker.errors import APIError, NotFound

from astra.errors import SandboxError
from astra.sandbox.engine.client import Engine

MISREAD = re.compile(r'[,"\r\n]')
"""Podman joins a mount's fields with commas and parses them again, so with these a file's name could set its source."""


def remove(engine: Engine, container: str) -> None:
    """Remove a container at once, with those that share its namespaces. The Docker API refuses while they exist."""
    options = {"force": "true", "volumes": "true", "depend": "true", "timeout": "0"}
    url = f"{engine.api.base_url}/v4.0.0/libpod/containers/{container}"
    if not (response := engine.api.delete(url, params=options, timeout=60)).ok:
        kind = NotFound if response.status_code == HTTPStatus.NOT_FOUND else APIError
        raise kind(response.reason, response, response.text)


def without_padding(tar: Iterable[bytes]) -> Iterator[bytes]:
    """End a tar at its end marker. Podman stops reading there, and may then fail to pass on what follows."""
    with tempfile.TemporaryFile() as spool:
        spool.writelines(tar)
        spool.seek(0)
        with tarfile.open(fileobj=spool, mode="r:") as archive:
            archive.getmembers()
            spool.truncate(archive.offset + 2 * tarfile.BLOCKSIZE)
        spool.seek(0)
        yield from iter(partial(spool.read, 1 << 18), b"")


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
