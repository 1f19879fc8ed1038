"""What the model is told of its container. It is cached, so that the first model call can overlap the start."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

from astra.base.files import write_atomically
from astra.sandbox.changes.image import image_cache_folder
from astra.sandbox.spec import Spec

if TYPE_CHECKING:
    from astra.sandbox.engine.provision import ProvisionedContainer


@dataclass(frozen=True)
class Facts:
    system: str
    user: str
    tools: list[str]


class FactsCache:
    """The facts of one image and user. A session's own files may add programs, so their facts are not cached."""

    def __init__(self, spec: Spec, provisioned: "ProvisionedContainer", user: str) -> None:
        is_pristine = not provisioned.reused and provisioned.image["Id"] == provisioned.base
        self._path = image_cache_folder(spec.identity.home) / f"{provisioned.base}-{user}.json" if is_pristine else None

    def read(self) -> Facts | None:
        with suppress(OSError, ValueError, TypeError):
            return Facts(**json.loads(self._path.read_bytes())) if self._path else None
        return None

    def write(self, facts: Facts) -> None:
        if self._path:
            write_atomically(self._path, json.dumps(asdict(facts)).encode())
