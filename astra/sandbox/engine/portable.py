"""A stopped sandbox as streams of bytes, and back again on an engine that has never seen it."""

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
    """Give the image in `tar` this one name, if it has these of astra's labels and no others."""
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
    """A tar of the volume at `target`. The container that it is read through never starts."""
    volume = Volumes(engine, Spec(identity)).describe(Mount(target), image) | {"Target": EXTRA_MOUNTS}
    reader = Container.create(engine, Spec(identity), image, [volume])
    try:
        yield from reader.archive(f"{EXTRA_MOUNTS}/.")
    finally:
        reader.remove()
