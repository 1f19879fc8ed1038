"""Starting to follow the changes in one container's root filesystem and in each of its volumes."""

import time
from collections.abc import Set
from functools import partial

from astra.sandbox.changes import listing
from astra.sandbox.changes.image import UNTRACKED_PATHS, image_listing
from astra.sandbox.changes.layer import Layer, OverlayLayer
from astra.sandbox.changes.overlay import EngineDiff, Overlay
from astra.sandbox.engine.provision import ProvisionedContainer
from astra.sandbox.exec.running_container import RunningContainer
from astra.sandbox.spec import Spec

_CLOCK_TICK = 0.011


def track(running: RunningContainer, spec: Spec, provisioned: ProvisionedContainer, skip: Set[str]) -> dict[str, Layer]:
    """Return a layer for / and for each volume not in `skip`. An image without `find` raises ShellCallError."""
    container, root_shell, details = running.container, running.root_shell, provisioned.details
    mounts = details.get("Mounts") or []
    since = listing.change_time(listing.parse(root_shell.call("stamp")).popitem()[1])
    stamped = time.monotonic()

    def mounts_under(root: str) -> list[str]:
        return [mount["Destination"] for mount in mounts if mount["Destination"].startswith(root.rstrip("/") + "/")]

    untracked = [*UNTRACKED_PATHS, *mounts_under("/")]
    overlay: Overlay | EngineDiff | None = EngineDiff(container)
    if not container.has_own_kernel:
        overlay = Overlay.find(root_shell, details["Created"]) if details else None
    if overlay:
        in_image = partial(image_listing, container.engine, spec, provisioned.image)
        layers: list[Layer] = [OverlayLayer(root_shell, untracked, since, overlay, in_image)]
    else:
        layers = [Layer(root_shell, "/", untracked, since)]
    volumes = [mount["Destination"] for mount in mounts if mount["Type"] == "volume" and mount["RW"]]
    layers += [Layer(root_shell, root, mounts_under(root), since) for root in volumes if root not in skip]
    # File times advance in ticks, so wait one out: every later change must have a time after `since`.
    time.sleep(max(0, stamped + _CLOCK_TICK - time.monotonic()))
    return {layer.root: layer for layer in layers}
