"""The files that every container of an image starts with."""

import hashlib
import json
from functools import partial
from pathlib import Path
from typing import Any

from astra.base.files import write_atomically
from astra.base.mounts import EXTRA_MOUNTS, TMP_PLACEHOLDER, WORKSPACE
from astra.errors import SandboxError
from astra.sandbox.changes import listing
from astra.sandbox.changes.listing import Listing
from astra.sandbox.engine.client import Engine
from astra.sandbox.engine.images import declared_volumes
from astra.sandbox.exec.shell import scratch_root_shell
from astra.sandbox.spec import Spec

UNTRACKED_PATHS = (
    *("/dev", "/proc", "/sys", "/etc/hosts", "/etc/hostname", "/etc/resolv.conf", "/.dockerenv"),
    *("/sbin/docker-init", "/usr/sbin/docker-init", "/run/podman-init", "/run/.containerenv"),
    *(EXTRA_MOUNTS, TMP_PLACEHOLDER, WORKSPACE),
    "/tmp/astra-build",  # A check builds there, and starts afresh in each new container.
)
"""These paths are the engine's, the kernel's or astra's, and are never part of the container's own files."""


def image_listing(engine: Engine, spec: Spec, image: dict[str, Any], roots: list[str]) -> Listing:
    """Return the files under `roots` that every container of `image` starts with. The listing is cached."""
    path_for, skip = partial(_cache_file, spec, image), [*UNTRACKED_PATHS, *declared_volumes(image)]

    def list_what_is_missing() -> None:
        if missing := [root for root in roots if not path_for(root).exists()]:
            with scratch_root_shell(engine, spec, image["Id"]) as root_shell:
                for root in missing:
                    write_atomically(path_for(root), listing.list_files(root_shell, [root], skip))

    try:
        list_what_is_missing()
    except SandboxError:  # Someone may have removed that container, and giving up would leave a step unrecorded.
        list_what_is_missing()
    return listing.parse(b"".join(path_for(root).read_bytes() for root in roots))


def _cache_file(spec: Spec, image: dict[str, Any], root: str) -> Path:
    # Loading the same image again renews its files' change times. These two fields change then, and so does the name.
    identity = json.dumps([root, image.get("GraphDriver"), image.get("Metadata")], sort_keys=True)
    return (
        image_cache_folder(spec.identity.home) / f"{image['Id']}-{hashlib.sha256(identity.encode()).hexdigest()[:12]}"
    )


def image_cache_folder(home: Path) -> Path:
    return home / "cache/images"
