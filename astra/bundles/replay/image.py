"""Gets the image that a bundle was recorded on, without letting the bundle name, tag or build one."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from astra.base.threads import background, wait_for
from astra.bundles.format import image
from astra.bundles.format.archive import Bundle
from astra.bundles.format.manifest import BadBundleError, Image
from astra.bundles.replay.consent import Consent
from astra.cancel import Cancel
from astra.errors import UsageError
from astra.events import Emit, Notice
from astra.sandbox.engine import images, transfer
from astra.sandbox.engine.client import Engine

_ImageDetails = dict[str, Any]
_Ensure = Callable[[str | None], _ImageDetails]
_REMEDY = "Name an image with --image, or ask for a bundle made with --with-image."


@contextmanager
def obtain_image(
    engine: Engine, bundle: Bundle, consent: Consent, emit: Emit, cancel: Cancel, *, keep: bool
) -> Iterator[_ImageDetails]:
    """Yield the engine's description of the image. One loaded from the bundle is removed afterwards, unless `keep`."""

    def ensure(name: str | None) -> _ImageDetails:
        return wait_for(background(images.ensure, engine, name, emit), cancel)

    wanted, before = bundle.manifest.environment.image, transfer.known(engine)
    if name := consent.flags.get("image"):
        yield ensure(name)
    elif found := _present(engine, wanted):
        yield found
    elif wanted.included:
        found = _load(engine, bundle, emit)
        try:
            yield found
        finally:
            if not keep and found["Id"] not in before:
                transfer.discard(engine, found["Id"])
    elif wanted.name is None and (found := engine.image(images.default_name())):
        yield found
    else:
        found = _fetch(wanted, consent, ensure)
        if labels := image.astra_labels(found.get("Config")):
            if found["Id"] not in before:
                transfer.discard(engine, found["Id"])
            raise BadBundleError(f"its image carries {labels[0][:100]}, a label that only astra may set", _REMEDY)
        yield found


def differences(bundle: Bundle, found: _ImageDetails, engine: Engine) -> Iterator[str]:
    """Describe how the replay's image and platform differ from the recorded ones."""
    wanted = bundle.manifest.environment.image
    if wanted.id and not (found["Id"] == wanted.id or _has_digest(found, wanted) or image.is_included(bundle, found)):
        name = next(iter(found.get("RepoTags") or ()), "an image with no name")
        was = wanted.name or "astra's own"
        yield f"The image was {was} ({wanted.id[7:19]}), and is {name} ({found['Id'][7:19]})."
        if wanted.recipe and wanted.recipe != images.recipe().decode():
            yield "The recipe of astra's image is another in this version."
    if wanted.platform and wanted.platform != image.platform_of(found):
        yield f"The platform was {wanted.platform}, and is {image.platform_of(found)}."
    machine = {"x86_64": "amd64", "aarch64": "arm64"}.get(engine.info.get("Architecture", ""))
    if machine and machine != found.get("Architecture"):
        yield f"The image is for {found.get('Architecture')}, which this {machine} engine has to emulate."


def _has_digest(found: _ImageDetails, wanted: Image) -> bool:
    return not set(wanted.digests).isdisjoint(found.get("RepoDigests") or ())


def _present(engine: Engine, wanted: Image) -> _ImageDetails | None:
    """Find the recorded image in the engine by its id or digest.

    A name could select one of the user's private images, so none is used. An id could select a session's snapshot, so
    an image with astra's labels is skipped.
    """
    candidates = map(engine.image, filter(None, (wanted.id, wanted.included, *wanted.digests)))
    return next((found for found in candidates if found and not image.astra_labels(found.get("Config"))), None)


def _load(engine: Engine, bundle: Bundle, emit: Emit) -> _ImageDetails:
    emit(Notice("Loading the bundle's image", "progress"))
    layers = image.check_image(bundle)
    found = engine.image(transfer.load(engine, image.tar_for_loading(bundle, len(layers))))
    if not found or found["RootFS"]["Layers"] != layers:
        raise BadBundleError("the engine made another image of it than the one that it names")
    return found


def _fetch(wanted: Image, consent: Consent, ensure: _Ensure) -> _ImageDetails:
    """Pull the image by digest, or build astra's default one, if the user consents."""

    def require_consent(operation: str) -> None:
        if not (consent.pull or consent.agrees(f"The bundle's image is not here. Use the network to {operation}?")):
            raise UsageError(f"The bundle's image is not here. Pass --pull to {operation}. {_REMEDY}")

    if wanted.name is None:
        require_consent("build astra's own image")
        return ensure(None)
    if not wanted.digests:
        raise UsageError(
            f"The bundle was recorded on {wanted.name[:200]!r}, which is neither here nor in a registry. {_REMEDY}"
        )
    # An image has a digest for each place that it was pulled from or pushed to, and some may be out of reach.
    named, causes = images.repository(wanted.name), []
    for digest in sorted(wanted.digests, key=lambda digest: images.repository(digest) != named):
        require_consent(f"pull {digest}")
        try:
            return ensure(digest)
        except images.PullError as error:
            causes.append(error.cause)
    raise UsageError("\n".join([*causes, f"If the registry is up, it may need `docker login`. {_REMEDY}"]))
