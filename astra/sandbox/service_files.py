"""The files that a service's container is given before it starts. They are copies, and nothing is mounted."""

import base64
import hashlib
import io
import posixpath
import tarfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from astra.base.files import write_atomically
from astra.sandbox.engine.container import Container
from astra.storage.sessions.state import Service, ServiceFile


def put_files(container: Container, files: Iterable[ServiceFile]) -> None:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for file in files:
            member, data = tarfile.TarInfo(file.path.lstrip("/")), base64.b64decode(file.base64)
            member.size, member.mode = len(data), 0o755 if file.is_executable else 0o644
            tar.addfile(member, io.BytesIO(data))
    buffer.seek(0)
    container.unpack(buffer, "/")


def save_volumes(container: Container, service: Service, folder: Path) -> None:
    """Keep the data of a stopped service, as tars that the host never opens."""
    for volume, tar in _volumes(container, service, folder):
        write_atomically(tar, container.archive(f"{volume}/." if container.engine.is_podman else volume))


def restore_volumes(container: Container, service: Service, folder: Path) -> None:
    """Give a new container the data that was kept of the same service, if there is any."""
    for volume, tar in _volumes(container, service, folder):
        with suppress(FileNotFoundError), tar.open("rb") as data:
            # Until a container runs, Podman reaches a volume only by a path that lies in it.
            container.unpack(data, volume if container.engine.is_podman else posixpath.dirname(volume))


def _volumes(container: Container, service: Service, folder: Path) -> Iterator[tuple[str, Path]]:
    details = container.inspect() or {}
    mounts = (mount for mount in details.get("Mounts") or () if mount["Type"] == "volume")
    for volume in sorted(mount["Destination"].rstrip("/") for mount in mounts):
        name = hashlib.sha256(ascii((service.name, details["Image"], volume)).encode()).hexdigest()[:32]
        yield volume, folder / "services" / f"{name}.tar"
