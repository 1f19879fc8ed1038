"""What a runtime with a kernel of its own, such as gVisor or Kata, needs in order to keep astra's promises."""

import io
import posixpath
import secrets
import shlex
import tarfile
import tempfile
from collections.abc import Iterable
from contextlib import closing, suppress
from functools import partial
from typing import TYPE_CHECKING

from docker.errors import NotFound

from astra.base.callbacks import discard
from astra.base.mounts import EXTRA_MOUNTS, TMP_PLACEHOLDER
from astra.errors import SandboxError
from astra.sandbox.engine.channel import ChannelClosedError
from astra.sandbox.engine.client import Engine

if TYPE_CHECKING:
    from astra.sandbox.engine.container import Container

ANNOTATIONS = {"dev.gvisor.spec.rootfs.type": "bind", "dev.gvisor.spec.rootfs.source": "/nonexistent"}
"""gVisor puts no overlay of its own over a root filesystem that is described. It asks for a source, and ignores it."""

_ON_THE_HOSTS_KERNEL = ("runc", "crun", "youki", "nvidia", "sysbox-runc", "io.containerd.runc.v2")
_PROBES = (f"{EXTRA_MOUNTS}/probe", TMP_PLACEHOLDER)


def has_own_kernel(engine: Engine, runtime: str | None) -> bool:
    """Say whether a runtime may have a kernel of its own. One that the engine would not really use is refused."""
    default = engine.info.get("DefaultRuntime") or "runc"
    is_unknown = posixpath.basename(runtime or default) not in _ON_THE_HOSTS_KERNEL
    if engine.is_podman and (is_unknown or runtime not in (None, default)):
        raise SandboxError(
            f"astra cannot use the runtime {runtime or default} with Podman, whose socket ignores the choice of a "
            "runtime. Use Docker for it, or keep to crun or runc and leave out --runtime."
        )
    return is_unknown


def occupy_tmp(container: "Container") -> None:
    """Put a file in /tmp before a start. If it is empty, gVisor covers it with a filesystem that each stop loses."""
    folder, buffer = tarfile.TarInfo("tmp"), io.BytesIO()
    folder.type, folder.mode = tarfile.DIRTYPE, 0o1777
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        tar.addfile(folder)
        tar.addfile(tarfile.TarInfo(TMP_PLACEHOLDER.lstrip("/")))
    container.unpack(io.BytesIO(buffer.getvalue()), "/")


def check_files_are_kept(container: "Container") -> None:
    """Raise SandboxError unless what a running container writes reaches the engine, which makes the snapshots."""
    token = secrets.token_hex(8)
    _run(container, f"mkdir -p {EXTRA_MOUNTS}; for file in {' '.join(_PROBES)}; do echo {token} >$file; done")
    try:
        if all(token.encode() in b"".join(container.archive(path)) for path in _PROBES):
            return
    except SandboxError as error:
        if not isinstance(error.__cause__, NotFound):
            raise
    raise SandboxError(
        "This runtime keeps what the sandbox writes from the engine, so each stop would lose all files outside the "
        'workspace. For gVisor, add "--overlay2=none" to its "runtimeArgs" in Docker\'s daemon.json.'
    )


def unpack_from_inside(container: "Container", tar: Iterable[bytes], folder: str) -> None:
    """Extract with the image's own tar. A running kernel would not notice files that the engine puts under it."""
    with tempfile.TemporaryFile() as spool:
        spool.writelines(tar)
        length = spool.tell()
        spool.seek(0)
        extract = f"head -c {length} | {{ tar --numeric-owner -xpf - -C {shlex.quote(folder)} && cat >/dev/null; }}"
        _run(container, extract, iter(partial(spool.read, 1 << 18), b""))


def _run(container: "Container", command: str, pieces: Iterable[bytes] = ()) -> None:
    """Run a command as root. Its input is sent only once the shell has stopped reading."""
    script = f"PATH=/usr/sbin:/usr/bin:/sbin:/bin:$PATH; echo begun; {command}; echo ended $?; exit\n"
    with closing(container.open(["/bin/sh"], "0:0")) as channel:
        with suppress(ChannelClosedError), channel.within(900):
            channel.send(script.encode())
            channel.read_until(b"begun", discard)
            for piece in pieces:
                channel.send(piece)
            if channel.read_until(b"ended ", discard) == b"0":
                return
        raise SandboxError(f"Could not write files in the sandbox. {channel.stderr_tail.decode(errors='replace')}")
