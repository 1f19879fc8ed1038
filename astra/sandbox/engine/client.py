"""The connection to the engine, Docker or Podman, and what that engine can do."""

import logging
import os
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

import docker
from docker.constants import DEFAULT_DOCKER_API_VERSION
from docker.errors import APIError, DockerException, NotFound
from docker.utils import kwargs_from_env
from urllib3.exceptions import HTTPError

from astra.errors import SandboxError
from astra.sandbox.engine.address import address, why_unreachable

_log = logging.getLogger(__name__)
_SDK_ERRORS = (DockerException, HTTPError, OSError)
_LOGGED_INFO = (
    *("ServerVersion", "OperatingSystem", "OSType", "KernelVersion", "Architecture", "NCPU", "MemTotal", "Driver"),
    *("CgroupVersion", "CgroupDriver", "DefaultRuntime", "SecurityOptions"),
)


class Engine:
    def __init__(self) -> None:
        self.address = address()
        try:
            _check_context()
            client = _Client(self.address, timeout=60)
            version = client.negotiate()
            self.api: docker.APIClient = client
            self.info: dict[str, Any] = self.api.info()
        except _SDK_ERRORS as error:
            raise SandboxError(why_unreachable(self.address, _root_cause(error))) from error
        self.is_podman = any("Podman" in part["Name"] for part in version.get("Components") or ())
        _log.debug("API %s, %s", self.api.api_version, {name: self.info.get(name) for name in _LOGGED_INFO})
        if self.info.get("OSType") != "linux":
            raise SandboxError(f"The engine at {self.address} runs Windows containers. Switch it to Linux containers.")

    @cached_property
    def patient_api(self) -> docker.APIClient:
        """A client with a long timeout, for the calls whose time grows with the data, such as a commit."""
        return _Client(self.address, timeout=3600, version=self.api.api_version)

    @cached_property
    def controllers(self) -> set[str]:
        """The cgroup controllers that a container may ask for. Only the container can tell whether they apply."""
        flags = {"memory": "MemoryLimit", "cpu": "CpuCfsQuota", "pids": "PidsLimit"}
        reported = {name for name, flag in flags.items() if self.info.get(flag) is not False}
        if self.is_podman and self.info.get("CgroupVersion") == "2" and reported != flags.keys():
            # Podman's answer for Docker's clients denies controllers that it has. Its own API lists them.
            with asking("list its cgroup controllers"):
                own = self.api.get(f"{self.api.base_url}/v4.0.0/libpod/info", timeout=60).json()
            return set(own.get("host", {}).get("cgroupControllers") or reported)
        return reported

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
        raise SandboxError(f"The engine could not {purpose}: {error.explanation or error}") from error
    except _SDK_ERRORS as error:
        raise SandboxError(
            f"Lost the engine at {address()} while trying to {purpose} ({_root_cause(error)}). "
            "Check that it is running."
        ) from error


class _Client(docker.APIClient):
    def __init__(self, host: str, timeout: int, version: str = DEFAULT_DOCKER_API_VERSION) -> None:
        self._ssh = None
        if host.startswith("ssh://"):
            from astra.sandbox.engine.ssh import SshAdapter

            self._ssh = SshAdapter(host, timeout)
            super().__init__("unix:///ssh", version, timeout)
            self.mount("http+docker://", self._ssh)
        else:
            context = {} if os.environ.get("DOCKER_HOST") else docker.ContextAPI.kwargs_from_context()
            super().__init__(host, version, timeout, (context | kwargs_from_env()).get("tls", False))
        self.trust_env = not self.base_url.startswith("http+docker:")  # No proxy applies to a socket.

    def negotiate(self) -> dict[str, Any]:
        """Adopt the engine's version of the API, and return all that the engine says of its version."""
        try:
            version = self.version(api_version=False)
        except OSError:
            if self._ssh and (complaint := self._ssh.complaint()):
                raise SandboxError(why_unreachable(address(), OSError(complaint))) from None
            raise
        if not isinstance(version, dict) or "ApiVersion" not in version:
            raise DockerException("The answer is not an engine's.")
        self._version = version["ApiVersion"]
        return version

    def merge_environment_settings(self, url: Any, proxies: Any, stream: Any, verify: Any, cert: Any) -> Any:
        """Keep the engine's own certificate authority, which `requests` would drop for REQUESTS_CA_BUNDLE."""
        return super().merge_environment_settings(url, proxies, stream, self.verify, cert)

    def send(self, request: Any, **options: Any) -> Any:
        """Log each request. A hook of `requests` would miss those that get no answer."""
        began, status = time.monotonic(), "no answer"
        try:
            response = super().send(request, **options)
            status = str(response.status_code)
            return response
        finally:
            path = request.path_url.partition("?")[0]
            _log.debug("%s %s: %s in %.3f s", request.method, path, status, time.monotonic() - began)


def _check_context() -> None:
    """Refuse a Docker context that does not exist. The SDK would silently use the default engine instead."""
    name = os.environ.get("DOCKER_CONTEXT")
    if not os.environ.get("DOCKER_HOST") and not docker.ContextAPI.get_context(name):
        raise SandboxError(f"The Docker context {name or 'in use'} does not exist. See `docker context ls`.")


def _root_cause(error: BaseException) -> BaseException:
    while deeper := error.__cause__ or error.__context__:
        error = deeper
    return error
