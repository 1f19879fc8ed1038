"""The connection to the Docker engine, and what that engine can do."""

import logging
import os
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

import docker
from docker.errors import APIError, DockerException, NotFound
from urllib3.exceptions import HTTPError

from astra.errors import SandboxError

_log = logging.getLogger(__name__)
_SDK_ERRORS = (DockerException, HTTPError, OSError)
_LOGGED_INFO = (
    *("ServerVersion", "OperatingSystem", "OSType", "KernelVersion", "Architecture", "NCPU", "MemTotal", "Driver"),
    *("CgroupVersion", "CgroupDriver", "DefaultRuntime", "SecurityOptions"),
)


class Engine:
    def __init__(self) -> None:
        try:
            _check_context()
            self.api = _logged(docker.from_env(timeout=60).api)
            self.info: dict[str, Any] = self.api.info()
        except _SDK_ERRORS as error:
            raise SandboxError(_why_unreachable(error)) from error
        _log.debug("API %s, %s", self.api.api_version, {name: self.info.get(name) for name in _LOGGED_INFO})
        if self.info.get("OSType") != "linux":
            raise SandboxError(f"The engine at {address()} runs Windows containers. Switch it to Linux containers.")

    @cached_property
    def patient_api(self) -> docker.APIClient:
        """A client with a long timeout, for the calls whose time grows with the data, such as a commit."""
        return _logged(docker.from_env(timeout=3600, version=self.api.api_version).api)

    @property
    def is_local(self) -> bool:
        """Whether the paths that the engine reports are paths of this machine."""
        return self.info.get("Name") == socket.gethostname() and os.path.isdir(self.info.get("DockerRootDir", ""))

    def has(self, security_option: str) -> bool:
        """Say whether the engine lists a security option, such as `rootless` or `selinux`."""
        return any(f"name={security_option}" in option for option in self.info.get("SecurityOptions") or [])

    def image(self, name: str) -> dict[str, Any] | None:
        """Return the engine's description of an image, or None if it has no such image."""
        with asking(f"inspect the image {name}"), suppress(NotFound):
            return dict(self.api.inspect_image(name))
        return None

    def close(self) -> None:
        self.api.close()
        if "patient_api" in vars(self):
            self.patient_api.close()


@contextmanager
def asking(purpose: str) -> Iterator[None]:
    """Turn the SDK's errors in the block into a SandboxError that says what astra was trying to do."""
    try:
        yield
    except APIError as error:
        raise SandboxError(f"Docker could not {purpose}: {error.explanation or error}") from error
    except _SDK_ERRORS as error:
        raise SandboxError(
            f"Lost the Docker engine at {address()} while trying to {purpose} ({_root_cause(error)}). "
            "Check that it is running."
        ) from error


def address() -> str:
    """Return the engine's address, chosen as the docker command chooses it."""
    if host := os.environ.get("DOCKER_HOST"):
        return host
    with suppress(*_SDK_ERRORS):
        if host := docker.ContextAPI.kwargs_from_context().get("base_url"):
            return str(host)
    return "unix:///var/run/docker.sock"


def _logged(api: docker.APIClient) -> docker.APIClient:
    """Log each request of this client. A hook of `requests` would miss those that get no answer."""
    send = api.send

    def send_and_log(request: Any, **options: Any) -> Any:
        began, status = time.monotonic(), "no answer"
        try:
            response = send(request, **options)
            status = str(response.status_code)
            return response
        finally:
            path = request.path_url.partition("?")[0]
            _log.debug("%s %s: %s in %.3f s", request.method, path, status, time.monotonic() - began)

    if _log.isEnabledFor(logging.DEBUG):
        vars(api)["send"] = send_and_log
    return api


def _check_context() -> None:
    """Refuse a Docker context that does not exist. The SDK would silently use the default engine instead."""
    name = os.environ.get("DOCKER_CONTEXT")
    if not os.environ.get("DOCKER_HOST") and not docker.ContextAPI.get_context(name):
        raise SandboxError(f"The Docker context {name or 'in use'} does not exist. See `docker context ls`.")


def _why_unreachable(error: BaseException) -> str:
    cause = _root_cause(error)
    if isinstance(cause, PermissionError):
        return (
            f"You have no permission to use the Docker engine at {address()}. "
            "Join its group (sudo usermod -aG docker $USER, then log in again), or use rootless Docker."
        )
    return (
        f"No Docker engine answers at {address()} ({cause}). "
        "Start Docker, or choose an engine with DOCKER_HOST or `docker context use`."
    )


def _root_cause(error: BaseException) -> BaseException:
    while deeper := error.__cause__ or error.__context__:
        error = deeper
    return error
