"""Getting the image that a sandbox starts from: pulling the user's, or building the default one."""

import hashlib
import io
import os
import posixpath
import re
import shutil
import subprocess
import tempfile
import warnings
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import Path
from typing import Any

from docker.credentials import StoreError
from docker.errors import APIError, DockerException
from docker.utils import parse_repository_tag

from astra.base import config
from astra.base.files import locked
from astra.errors import SandboxError, UsageError
from astra.events import Emit, Notice
from astra.sandbox.engine.client import Engine, asking

_BASE = "debian:trixie-slim"
_BOOTSTRAPPED_BASE = "astra-base:trixie"
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_PROXY_VARIABLES = ("http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")


class NoBaseError(SandboxError):
    """The default image's base can be neither pulled nor made."""


class PullError(UsageError):
    """An image could not be pulled. `cause` leaves out the remedy, which suits only an image that the user named."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"{cause}\nCheck the name given to --image, or build or load that image first.")
        self.cause = cause


def recipe() -> bytes:
    """Return the default image's Dockerfile."""
    package = Path(__file__).parents[2]
    in_wheel, in_checkout = package / "images/Dockerfile", package.parent / "images/Dockerfile"
    return (in_wheel if in_wheel.exists() else in_checkout).read_bytes()


def default_name() -> str:
    """Return the default image's name. Its tag is a hash of the Dockerfile, so a change to that builds a new image."""
    return f"astra-sandbox:{hashlib.sha256(recipe()).hexdigest()[:12]}"


def repository(name: str) -> str:
    """Return an image's name without its tag and digest."""
    return str(parse_repository_tag(name.partition("@")[0])[0])


def declared_volumes(image: dict[str, Any]) -> list[str]:
    """Return the paths that the image's Dockerfile names with VOLUME."""
    return [posixpath.normpath(f"/{path.lstrip('/')}") for path in (image.get("Config") or {}).get("Volumes") or {}]


def ensure(engine: Engine, name: str | None, emit: Emit) -> dict[str, Any]:
    """Pull the image `name` or build the default one, if the engine lacks it, and return the engine's description."""
    name = name or default_name()
    try:
        if found := engine.image(name):
            return found
    except SandboxError as error:
        if isinstance(error.__cause__, APIError) and error.__cause__.status_code == HTTPStatus.BAD_REQUEST:
            raise PullError(str(error)) from error
        raise
    with locked(config.home() / "locks/images"):
        if not engine.image(name):
            _pull_or_build(engine, name, emit)
    with asking(f"inspect the image {name}"):
        return dict(engine.api.inspect_image(name))


def _pull_or_build(engine: Engine, name: str, emit: Emit) -> None:
    if name == default_name():
        emit(Notice("Building the sandbox image. This happens once, and takes a few minutes."))
        return _build(engine, name, _ensure_base(engine, emit), emit)
    try:
        _pull(engine, name, emit)
    except SandboxError as error:
        raise PullError(str(error)) from error


def _pull(engine: Engine, name: str, emit: Emit) -> None:
    emit(Notice(f"Pulling {name}"))
    with _with_credentials(f"pull {name}"):
        _show_progress(engine.patient_api.pull(name, stream=True, decode=True), f"pull {name}", emit)


def _ensure_base(engine: Engine, emit: Emit) -> str:
    """Return the name of a Debian image to build on, which is pulled or else made from Debian's packages."""
    if found := next(filter(engine.image, (_BASE, _BOOTSTRAPPED_BASE)), None):
        return found
    try:
        _pull(engine, _BASE, emit)
    except SandboxError as error:
        if not shutil.which("mmdebstrap"):
            raise NoBaseError(
                f"{error}\nInstall mmdebstrap, and astra makes the base from Debian's packages. "
                "Or name an image that you have with --image."
            ) from error
        _bootstrap(engine, emit)
        return _BOOTSTRAPPED_BASE
    return _BASE


def _bootstrap(engine: Engine, emit: Emit) -> None:
    emit(Notice("No registry answers, so the base is made from Debian's packages with mmdebstrap."))
    with tempfile.TemporaryFile() as tar:
        command = ["mmdebstrap", "--variant=minbase", "trixie", "-"]
        made = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=tar, stderr=subprocess.PIPE, cwd="/")
        if made.returncode:
            raise SandboxError(f"mmdebstrap failed:\n{os.fsdecode(made.stderr[-1000:])}\nName an image with --image.")
        tar.seek(0)
        with asking("import the base image"):
            engine.patient_api.import_image_from_data(tar, *_BOOTSTRAPPED_BASE.split(":"))


def _build(engine: Engine, name: str, base: str, emit: Emit) -> None:
    proxies = {variable: os.environ[variable] for variable in _PROXY_VARIABLES if variable in os.environ}
    with _with_credentials("build the sandbox image"):
        progress = engine.patient_api.build(
            fileobj=io.BytesIO(recipe()),
            tag=name,
            buildargs={"BASE": base} | proxies,
            network_mode="host",  # The recipe is astra's own, and the host's mirrors and proxies must be in reach.
            forcerm=True,
            decode=True,
        )
        remedy = "Check that the engine can reach Debian's packages, or name an image with --image."
        _show_progress(progress, "build the sandbox image", emit, remedy)


@contextmanager
def _with_credentials(purpose: str) -> Iterator[None]:
    """Translate errors as `asking` does, and also those of the user's credential helper."""
    warnings.filterwarnings("ignore", module="docker.credentials.store")  # The error says the same.
    with asking(purpose):
        try:
            yield
        except (DockerException, StoreError) as error:
            cause = error if isinstance(error, StoreError) else error.__cause__
            if not isinstance(cause, StoreError):
                raise
            raise SandboxError(
                f"Cannot {purpose}, as Docker's credential helper failed: {cause}\n"
                "Repair it, or take `credsStore` or `credHelpers` out of Docker's config.json."
            ) from error


def _show_progress(progress: Iterable[dict[str, Any]], purpose: str, emit: Emit, remedy: str = "") -> None:
    """Show the progress of a pull or a build. If it fails, raise SandboxError with its last lines."""
    recent: deque[str] = deque(maxlen=8)
    shown, unfinished = set(), ""
    for update in progress:
        if "error" in update:
            parts = [f"The engine could not {purpose}:", *recent, unfinished, update["error"], remedy]
            raise SandboxError("\n".join(filter(None, parts)))
        # A build's output comes in coloured pieces of lines, and a pull repeats a layer's status for each part of it.
        *lines, unfinished = (unfinished + _COLOUR.sub("", update.get("stream", ""))).split("\n")
        if (
            "status" in update
            and (status := ": ".join(filter(None, (update.get("id"), update["status"])))) not in shown
        ):
            shown.add(status)
            lines.append(status)
        for line in filter(str.strip, "\n".join(lines).splitlines()):
            recent.append(line)
            emit(Notice(line, "progress"))
