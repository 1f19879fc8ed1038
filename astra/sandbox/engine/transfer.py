"""Moving images into and out of the engine, by id and never by name."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from docker.errors import APIError

from astra.errors import SandboxError
from astra.sandbox.engine.client import Engine, asking


def save(engine: Engine, image: str) -> Iterator[bytes]:
    with asking("save the image"):
        yield from engine.patient_api.get_image(image)


def load(engine: Engine, tar: Iterable[bytes]) -> str:
    """Load the one image in `tar`, which must have no tag, and return its id."""
    with asking("load the image"):
        for update in engine.patient_api.load_image(tar):
            if "error" in update:
                raise SandboxError(f"The engine could not load the image: {update['error']}")
            if found := re.search(r"Loaded image(?: ID)?: (sha256:[0-9a-f]{64})", update.get("stream", "")):
                return found[1]
    raise SandboxError("The engine did not say which image it loaded. Upgrade it, or name an image with --image.")


def known(engine: Engine) -> set[str]:
    """Return the ids of all the engine's images."""
    with asking("list images"):
        return set(engine.api.images(all=True, quiet=True))


def discard(engine: Engine, image: str) -> None:
    with asking("remove the image"), suppress(APIError):  # Something else has come to use it.
        engine.patient_api.remove_image(image, noprune=True)
