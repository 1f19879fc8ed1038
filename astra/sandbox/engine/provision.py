"""Getting a container that holds a session's newest files."""

import hashlib
from dataclasses import dataclass
from typing import Any

from astra.errors import SandboxError
from astra.events import Emit
from astra.sandbox.engine import images, runtimes
from astra.sandbox.engine.client import Engine
from astra.sandbox.engine.container import Container
from astra.sandbox.engine.snapshots import Snapshots
from astra.sandbox.engine.volumes import Volumes
from astra.sandbox.exec.running_container import MountError
from astra.sandbox.mounts import Mount
from astra.sandbox.spec import Spec


@dataclass(frozen=True)
class ProvisionedContainer:
    container: Container
    details: dict[str, Any]
    """The engine's description of the container. It is read before the start, as a starting exec holds that call up."""
    image: dict[str, Any]
    """The engine's description of the image that the container was made from."""
    base: str
    """The id of the image that the session's first container was made from."""
    reused: bool
    """It is a leftover container itself, and not a new one."""
    has_leftover_files: bool
    """It has a leftover container's files, either by being that container or through a snapshot of it."""


def provision_container(
    engine: Engine, spec: Spec, mounts: list[Mount], leftovers: list[Container], base: str | None, emit: Emit
) -> ProvisionedContainer:
    """Reuse a leftover if one fits. Otherwise create a container from the session's snapshot, or from its image.

    `leftovers` are the session's stopped containers, which a crash or a restart has left. One that does not fit becomes
    the snapshot.
    """
    snapshots = Snapshots(engine, spec.identity)
    # Images are compared by name, since a tag that has moved is no reason to drop the session's files.
    image_name = spec.image or "default"
    # Mounts and limits are fixed at creation, so a leftover serves only if they are the same.
    config_hash = hashlib.sha256(ascii((mounts, spec.resources, spec.runtime, image_name)).encode()).hexdigest()[:16]
    reusable = not any(mount.carried for mount in mounts)
    has_leftover_files = False
    for leftover in leftovers:
        details = leftover.inspect()
        labels = details["Config"]["Labels"] if details else {}
        if reusable and details and (labels["astra.role"], labels.get("astra.shape")) == ("sandbox", config_hash):
            return ProvisionedContainer(
                Container(engine, leftover.id, has_own_kernel=runtimes.has_own_kernel(engine, spec.runtime)),
                details,
                engine.image(details["Image"]) or {},
                labels["astra.base"],
                reused=True,
                has_leftover_files=True,
            )
        has_leftover_files |= snapshots.take(leftover)

    image = snapshots.latest()
    if image and image["Config"]["Labels"]["astra.origin"] == image_name:
        base = str(image["Config"]["Labels"]["astra.base"])
    else:
        setup_snapshot = spec.cached_setup and Snapshots(engine, spec.cached_setup).latest()
        image = (base and engine.image(base)) or setup_snapshot or images.ensure(engine, spec.image, emit)
        base = str(image["Id"])

    volumes = Volumes(engine, spec)
    declared = set(images.declared_volumes(image)) - {mount.target for mount in mounts}
    described = [volumes.describe(mount, image["Id"]) for mount in mounts]
    described += [volumes.describe(Mount(path), image["Id"], from_image=True) for path in sorted(declared)]
    try:
        created = Container.create(
            engine, spec, image["Id"], described, role="sandbox", shape=config_hash, origin=image_name, base=base
        )
    except SandboxError as error:
        if "source path does not exist" in str(error) or "mounts denied" in str(error).lower():
            raise MountError(str(error)) from error
        raise
    return ProvisionedContainer(
        created, created.inspect() or {}, image, base, reused=False, has_leftover_files=has_leftover_files
    )
