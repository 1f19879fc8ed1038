"""Listing what the engine holds for one astra home."""

from pathlib import Path
from typing import Any

from astra.sandbox.changes.image import image_cache_folder
from astra.sandbox.engine.client import Engine, asking
from astra.sandbox.spec import SessionIdentity


def sessions_on_engine(engine: Engine, home: SessionIdentity, *, volumes: bool = True) -> set[str]:
    """Return the sessions that have a container, an image or, with `volumes`, a volume."""
    with asking("list astra's containers, images and volumes"):
        objects: list[dict[str, Any]] = [
            *engine.api.containers(all=True, filters=home.filters),
            *engine.api.images(all=True, filters=home.filters),
            *((volumes and engine.api.volumes(home.filters)["Volumes"]) or []),
        ]
    return {found["Labels"]["astra.session"] for found in objects} - {""}


def prune_image_cache(engine: Engine, home: Path) -> None:
    """Delete what is cached about images that the engine no longer has."""
    for saved in image_cache_folder(home).glob("sha256:*"):
        if not engine.image(saved.name.partition("-")[0]):
            saved.unlink(missing_ok=True)
