"""The two sandboxes that a cached setup is made in: one sees only manifests, and the next sees the workspace."""

import io
import re
import tarfile
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import replace

from astra.base.mounts import WORKSPACE
from astra.cancel import Cancel
from astra.errors import SandboxError
from astra.sandbox.spec import Spec
from astra.storage.trees.rules import parents_and_self
from astra.workbench.docker_container import DockerContainer
from astra.workbench.executor import Executor
from astra.workbench.parts import Parts
from astra.workbench.workspace.bare import BareWorkspace

_FOR_PACKAGE_MANAGERS = (
    r"(?i)(?:PIP|UV|POETRY|NPM_CONFIG|YARN|CARGO|BUNDLE|COMPOSER|HEX|NUGET)_\w+|PATH"
    r"|GO(?:(?:NO)?(?:PROXY|SUMDB)|PRIVATE|INSECURE|FLAGS|TOOLCHAIN)"
)


def environment(parts: Parts, added: Mapping[str, str]) -> dict[str, str]:
    """Return the sandbox's variables. A value from `--env` overrides the setup's and the network's."""
    return {**parts.network.env, **added, **parts.settings.variables()}


@contextmanager
def manifests_sandbox(
    parts: Parts, spec: Spec, files: Mapping[str, bytes], cancel: Cancel
) -> Iterator[Executor[DockerContainer]]:
    """Give a sandbox whose workspace holds only `files`.

    What is fetched runs its own code with public network, so of `--env` it gets only what package managers read.
    """
    secret = {name for name in parts.settings.variables() if not re.fullmatch(_FOR_PACKAGE_MANAGERS, name)}
    spec = replace(spec, env=parts.network.env | {name: spec.env[name] for name in spec.env.keys() - secret})
    empty = BareWorkspace(parts.workspace.timeline, spec.identity.folder, parts.emit)
    with _running(replace(parts, spec=spec, workspace=empty), cancel) as executor:
        running = executor.container.sandbox.running
        running.container.unpack(_tar(files, running.user), WORKSPACE)
        yield executor


@contextmanager
def workspace_sandbox(parts: Parts, spec: Spec, cancel: Cancel) -> Iterator[Executor[DockerContainer]]:
    """Give a sandbox of the setup's own on the session's workspace. Its changes there are recorded like a step's."""
    with _running(replace(parts, spec=spec), cancel) as executor:
        try:
            yield executor
        finally:
            parts.workspace.record(parts.workspace.session.info.n_steps, None, everything=True)


@contextmanager
def _running(parts: Parts, cancel: Cancel) -> Iterator[Executor[DockerContainer]]:
    """Run a sandbox for the block. Its files are kept as a snapshot unless the block raises."""
    container = DockerContainer(parts, for_setup=True)
    try:
        with closing(parts.network):
            container.start(cancel)
            yield Executor(parts, container)
    except BaseException:
        with suppress(SandboxError):
            container.stop(commit=False)
            parts.workspace.stopped()
        raise
    container.stop()
    parts.workspace.stopped()


def _tar(files: Mapping[str, bytes], user: str) -> io.BytesIO:
    folders = sorted({folder for path in files for folder in parents_and_self(path)[:-1]})
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for path in (*folders, *files):
            member, data = tarfile.TarInfo(path), files.get(path, b"")
            member.uid, member.gid = map(int, user.split(":"))
            member.size = len(data)
            member.type, member.mode = (tarfile.REGTYPE, 0o644) if path in files else (tarfile.DIRTYPE, 0o755)
            tar.addfile(member, io.BytesIO(data))
    buffer.seek(0)
    return buffer
