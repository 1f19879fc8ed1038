"""Starting to follow the changes in one container's root filesystem and in each of its volumes."""

import time
from collections.abc import Set
from functools import partial
from pathlib import Path

from astra.sandbox.changes import listing
from astra.sandbox.changes.layer import UNTRACKED_PATHS, Layer, image_listing, writable_cache_file
from astra.sandbox.engine.provision import ProvisionedContainer
from astra.sandbox.exec.running_container import RunningContainer
from astra.sandbox.spec import Spec

_CLOCK_TICK = 0.011


def track(running: RunningContainer, spec: Spec, provisioned: ProvisionedContainer, skip: Set[str]) -> dict[str, Layer]:
    """Return a layer for / and for each volume not in `skip`. An image without `find` raises ShellCallError."""
    container, root_shell, image = running.container, running.root_shell, provisioned.image
    engine = container.engine
    details = container.inspect() or {}
    mounts = details.get("Mounts") or []
    since = listing.change_time(listing.parse(root_shell.call("stamp")).popitem()[1])
    stamped = time.monotonic()

    def mounts_under(root: str) -> list[str]:
        return [mount["Destination"] for mount in mounts if mount["Destination"].startswith(root.rstrip("/") + "/")]

    upper = ((details.get("GraphDriver") or {}).get("Data") or {}).get("UpperDir")
    baseline = partial(image_listing, engine, spec, image)
    layers = [
        Layer(
            "/",
            [*UNTRACKED_PATHS, *mounts_under("/")],
            Path(upper) if upper and engine.is_local else None,
            since,
            baseline,
        )
    ]
    if not running.user.startswith("0:"):
        layers[0].limit_to(running.user, None if provisioned.reused else writable_cache_file(spec, image, running.user))
    for volume in (mount for mount in mounts if mount["Type"] == "volume" and mount["Destination"] not in skip):
        root = volume["Destination"]
        files = listing.list_files(root_shell, [root], mounts_under(root))
        host_folder = Path(volume["Source"]) if engine.is_local else None
        layers.append(Layer(root, mounts_under(root), host_folder, since, partial(_listing_within, files)))
    # File times advance in ticks, so wait one out: every later change must have a time after `since`.
    time.sleep(max(0, stamped + _CLOCK_TICK - time.monotonic()))
    return {layer.root: layer for layer in layers}


def _listing_within(files: bytes, roots: list[str]) -> listing.Listing:
    return listing.within(listing.parse(files), roots)
