"""Carrying a stopped sandbox's image and volumes to an engine that has never seen them."""

from collections.abc import Iterable, Iterator, Mapping

from astra.base.mounts import EXTRA_MOUNTS
from astra.errors import SandboxError
from astra.sandbox.engine import transfer
from astra.sandbox.engine.client import Engine, asking
from astra.sandbox.engine.container import Container
from astra.sandbox.engine.volumes import Volumes
from astra.sandbox.mounts import Mount
from astra.sandbox.spec import SessionIdentity, Spec


def load_as(engine: Engine, tar: Iterable[bytes], name: str, labels: Mapping[str, str]) -> None:
    """Load the image in `tar` and name it. It is refused unless its `astra.` labels are exactly `labels`."""
    known = transfer.known(engine)
    image = transfer.load(engine, tar)
    found = ((engine.image(image) or {}).get("Config") or {}).get("Labels") or {}
    if {label: value for label, value in found.items() if label.startswith("astra.")} != labels:
        if image not in known:
            transfer.discard(engine, image)
        raise SandboxError("The image has labels that say it belongs to another session.")
    with asking("name the image"):
        repository, _, tag = name.partition(":")
        engine.api.tag(image, repository, tag)


def read_volume(engine: Engine, identity: SessionIdentity, target: str, image: str) -> Iterator[bytes]:
    """Yield a tar of the session's volume at `target`. The container that it is read through never starts."""
    volume = Volumes(engine, Spec(identity)).describe(Mount(target), image) | {"Target": EXTRA_MOUNTS}
    reader = Container.create(engine, Spec(identity), image, [volume])
    try:
        yield from reader.archive(f"{EXTRA_MOUNTS}/.")
    finally:
        reader.remove()
