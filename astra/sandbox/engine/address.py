"""Finding the engine, and saying what to do when none answers."""

import os
import shutil
from contextlib import suppress

import docker
from docker.errors import DockerException

_DOCKER_SOCKET = "/var/run/docker.sock"
_ROOTFUL_PODMAN_SOCKET = "/run/podman/podman.sock"
_ENABLE_PODMAN = (
    "Podman's socket must be enabled: `systemctl --user enable --now podman.socket`, which as root needs no --user. "
    "Without systemd, run `podman system service --time=0`, and on macOS, `podman machine start`."
)


def address() -> str:
    """Return the engine's address, chosen as the docker command chooses it. If there is no Docker, it is Podman's."""
    if host := os.environ.get("DOCKER_HOST") or _context_host():
        return host
    if not _is_usable(_DOCKER_SOCKET):
        if host := os.environ.get("CONTAINER_HOST"):
            return host
        if path := next(filter(_is_usable, _podman_sockets()), None):
            return f"unix://{path}"
    return f"unix://{_DOCKER_SOCKET}"


def why_unreachable(host: str, cause: BaseException) -> str:
    is_podman = _is_podman(host)
    if isinstance(cause, PermissionError):
        join = "Join its group (sudo usermod -aG docker $USER, then log in again), or use rootless Docker."
        engine, remedy = ("Podman", f"Use your own. {_ENABLE_PODMAN}") if is_podman else ("Docker", join)
        return f"You have no permission to use the {engine} engine at {host}. {remedy}"
    if host.startswith("ssh://"):
        return (
            f"No engine answers at {host} ({cause}). ssh must log in there without a question, "
            "and the engine's own command must work for that user."
        )
    if is_podman:
        return f"No engine answers at {host} ({cause}). {_ENABLE_PODMAN}"
    remedy = "Start Docker, or choose an engine with DOCKER_HOST or `docker context use`."
    if host == f"unix://{_DOCKER_SOCKET}" and shutil.which("podman"):
        remedy += f" Or use Podman, which is installed. {_ENABLE_PODMAN}"
    return f"No Docker engine answers at {host} ({cause}). {remedy}"


def _context_host() -> str | None:
    with suppress(DockerException, OSError):
        context = docker.ContextAPI.get_context(os.environ.get("DOCKER_CONTEXT"))
        if context and context.name != "default":
            return str(context.Host)
    return None


def _podman_sockets() -> list[str]:
    """Return where Podman listens: for this user, for root, and for a virtual machine on macOS."""
    return [
        f"{os.environ.get('XDG_RUNTIME_DIR') or f'/run/user/{os.getuid()}'}/podman/podman.sock",
        _ROOTFUL_PODMAN_SOCKET,
        *([f"{folder}/podman/podman-machine-default-api.sock"] if (folder := os.environ.get("TMPDIR")) else []),
    ]


def _is_usable(path: str) -> bool:
    """Say whether the user may use a socket. One in a shared folder must not be another user's."""
    return os.access(path, os.W_OK) and (path == _DOCKER_SOCKET or os.stat(path).st_uid in (0, os.getuid()))


def _is_podman(host: str) -> bool:
    """Guess from an address, which may be a link that stands in for Docker's socket."""
    return host == os.environ.get("CONTAINER_HOST") or "podman" in os.path.realpath(host.removeprefix("unix://"))
