"""What the model is told of its container. Where that is known beforehand, the first model call overlaps the start."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

from astra.base.files import write_atomically
from astra.sandbox.changes.image import image_cache_folder
from astra.sandbox.engine import images
from astra.sandbox.spec import Spec

if TYPE_CHECKING:
    from astra.sandbox.engine.provision import ProvisionedContainer

_DEFAULT_SYSTEM = "Debian GNU/Linux 13 (trixie)"
_DEFAULT_TOOLS = "bash git rg python3 pip pytest node npm gcc make curl jq"
_DEBIANS_UIDS = {*range(1, 100), 65534}


@dataclass(frozen=True)
class Facts:
    system: str
    user: str
    tools: list[str]


class FactsCache:
    """The facts of one image and user. A session's own files may add programs, so their facts are not cached.

    Those of the default image follow from its Dockerfile, so they are known even in a new home.
    """

    def __init__(self, spec: Spec, provisioned: "ProvisionedContainer", user: str) -> None:
        is_pristine = not provisioned.reused and provisioned.image["Id"] == provisioned.base
        self._path = image_cache_folder(spec.identity.home) / f"{provisioned.base}-{user}.json" if is_pristine else None
        self._is_default = any(tag.endswith(images.default_name()) for tag in provisioned.image.get("RepoTags") or ())
        self._uid = int(user.partition(":")[0])

    def read(self) -> Facts | None:
        if self._path and self._is_default and self._uid not in _DEBIANS_UIDS:
            return Facts(_DEFAULT_SYSTEM, f"astra{self._uid}" if self._uid else "root", _DEFAULT_TOOLS.split())
        with suppress(OSError, ValueError, TypeError):
            return Facts(**json.loads(self._path.read_bytes())) if self._path else None
        return None

    def write(self, facts: Facts) -> None:
        if self._path:
            write_atomically(self._path, json.dumps(asdict(facts)).encode())
