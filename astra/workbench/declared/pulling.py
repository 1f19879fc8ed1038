"""Getting an image that a project names."""

from typing import Any

from astra.base.threads import background, wait_for
from astra.cancel import Cancel
from astra.errors import UsageError
from astra.sandbox.engine import images
from astra.workbench.parts import Parts


def ensure_image(parts: Parts, name: str | None, flag: str, cancel: Cancel) -> dict[str, Any]:
    """Return the engine's description of the image. `flag` is the way to do without it."""
    try:
        return wait_for(background(images.ensure, parts.engine, name, parts.emit), cancel)
    except images.PullError as error:
        raise UsageError(f"{error.cause}\nBuild or load that image first, or use {flag}.") from None
