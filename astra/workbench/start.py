"""All that comes before a session's container starts, in order."""

from dataclasses import replace

from astra.base.threads import background, wait_for
from astra.cancel import Cancel
from astra.sandbox.engine import images
from astra.sandbox.exec.shell import ROOT
from astra.workbench.parts import Parts
from astra.workbench.setup.setup import Prepared, Setup
from astra.workbench.workspace import migration
from astra.workbench.workspace.host import HostWorkspace


def prepare(parts: Parts, cancel: Cancel) -> Prepared:
    workspace, session, spec = parts.workspace, parts.workspace.session, parts.spec
    if not session.state.sandbox.container or session.state.sandbox.had_another_image(spec.image):
        # A pull or a build can take minutes, and must heed Ctrl-C.
        wait_for(background(images.ensure, parts.engine, spec.image, parts.emit), cancel)
    # A rootless engine maps the container's root to its own user, and every other id to one that owns nothing.
    is_rootless = parts.engine.has("rootless")
    user = spec.user or (ROOT if is_rootless else workspace.default_user())
    user = user if ":" in user else f"{user}:{user}"
    if isinstance(workspace, HostWorkspace):
        parts.home.finish_cut_off_writes(
            parts.emit, lambda other: other.workspace == session.header.workspace and other.id != session.id
        )
    workspace.open(user, cancel, rootless=is_rootless)
    if isinstance(workspace, HostWorkspace):
        migration.unpack_volumes(workspace, parts.engine, spec)
    return Setup(replace(parts, spec=replace(spec, user=user)), cancel).prepare()
