"""The two sandboxes that a cached setup is made in: one sees only manifests, and the next sees the workspace."""

import io
import re
import tarfile
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import replace

from astra.cancel import Cancel
from astra.errors import SandboxError
from astra.events import Notice
from astra.messages import Result
from astra.sandbox.instance import Instance
from astra.sandbox.output import Show
from astra.sandbox.sandbox import Sandbox
from astra.sandbox.spec import Spec
from astra.sandbox.volumes import Volumes
from astra.trees.rules import lineage
from astra.workbench.setup.steps import Execute
from astra.workbench.view import WorkspaceView
from astra.workbench.workbench import Workbench
from astra.workspace.view import WORKSPACE, Unmounted, View

_FOR_PACKAGE_MANAGERS = (
    r"(?i)(?:PIP|UV|POETRY|NPM_CONFIG|YARN|CARGO)_\w+|PATH"
    r"|GO(?:(?:NO)?(?:PROXY|SUMDB)|PRIVATE|INSECURE|FLAGS|TOOLCHAIN)"
)


@contextmanager
def among_manifests(bench: Workbench, spec: Spec, files: Mapping[str, bytes], folders: list[str]) -> Iterator[Sandbox]:
    """What is fetched runs its own code with public network, so of `--env` it gets only what package managers read."""
    secret = {name for name in bench.settings.variables() if not re.fullmatch(_FOR_PACKAGE_MANAGERS, name)}
    spec = replace(spec, env=bench.network.env | {name: spec.env[name] for name in spec.env.keys() - secret})
    view = Unmounted(bench.root, [WORKSPACE, *(f"{WORKSPACE}/{folder}" for folder in folders)])
    with _sandbox(bench, spec, view) as sandbox:
        sandbox.start()
        sandbox.ready(Cancel())
        sandbox.instance.container.unpack(_tar(files, sandbox.instance.user), WORKSPACE)
        yield sandbox


@contextmanager
def in_workspace(bench: Workbench, spec: Spec) -> Iterator[tuple[Sandbox, Execute]]:
    """A sandbox that is not the session's, but has its view, with its shield and checkpoints."""
    ground, view = bench.ground, WorkspaceView(bench.ground)

    def execute(script: str, timeout: float | None, cancel: Cancel, show: Show, max_output: int) -> Result:
        ground.recorder.before(script, cancel)
        result = sandbox.run(script, timeout, cancel, show, max_output)
        if refused := view.bring_back_files():
            ground.emit(Notice(refused, "warning"))
        ground.shield.acted(".env")
        return result

    try:
        with _sandbox(bench, spec, view) as sandbox:
            sandbox.on_start.append(view.sync_git)
            view.start(sandbox, read_only=bench.settings.plan)
            yield sandbox, execute
    finally:
        ground.recorder.after(ground.session.info.n_steps, lambda: False, lambda: None)
        ground.recorder.wait(Cancel())
        ground.sweep()


@contextmanager
def _sandbox(bench: Workbench, spec: Spec, view: View) -> Iterator[Sandbox]:
    """If the block ends well, its snapshot and its dependency folders are kept."""

    def connect(instance: Instance) -> None:
        bench.network.attach(instance.container)
        bench.put_network_files(instance)

    sandbox = Sandbox(bench.sandbox.engine, spec, view, bench.ground.emit)
    sandbox.on_start.append(connect)
    try:
        with closing(bench.network):
            yield sandbox
    except BaseException:
        with suppress(SandboxError):
            sandbox.stop(commit=False)
        raise
    sandbox.stop()
    kept = {f"{WORKSPACE}/{folder}" for folder in bench.ground.shield.survey.dependency_folders}
    Volumes(sandbox.engine, spec).discard(mount.target for mount in sandbox.mounts if mount.target not in kept)


def _tar(files: Mapping[str, bytes], user: str) -> io.BytesIO:
    folders = sorted({folder for path in files for folder in lineage(path)[:-1]})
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
