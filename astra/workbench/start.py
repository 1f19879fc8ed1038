"""The work that comes before a session's container starts, and the wait for what the model is told of it."""

from concurrent.futures import Future
from dataclasses import replace

from astra.base.threads import background, wait_for
from astra.cancel import Cancel
from astra.sandbox.engine import images
from astra.sandbox.exec.shell import ROOT
from astra.sandbox.facts import Facts
from astra.workbench.declared import consent
from astra.workbench.parts import Parts
from astra.workbench.setup.setup import Prepared, Setup
from astra.workbench.workspace import migration
from astra.workbench.workspace.host import HostWorkspace


class Description:
    """What the model is told of its sandbox. The owner's thread fills it in during one start, and others wait."""

    def __init__(self) -> None:
        self._facts: Future[Facts] = Future()
        self.copied: Future[None] = Future()
        """This is done once the workspace's files are in place, or the start has failed before that."""
        self.dependency_check: Future[None] | None = None
        """The check of what the project lacks, which adds to the setup's notes. It is set before the facts are."""

    def set_facts(self, facts: Facts) -> None:
        if not self._facts.done():
            self._facts.set_result(facts)

    def fail(self, error: BaseException) -> None:
        if not self.copied.done():
            self.copied.set_result(None)
        if not self._facts.done():
            self._facts.set_exception(error)

    def wait(self, cancel: Cancel) -> Facts:
        facts = wait_for(self._facts, cancel)
        if self.dependency_check:
            wait_for(self.dependency_check, cancel)
        return facts


def prepare(parts: Parts, cancel: Cancel) -> Prepared:
    """Get the image, choose the user, open the workspace, and run the setup if one is due."""
    workspace, session, spec = parts.workspace, parts.workspace.session, parts.spec
    files = consent.find_files(parts)
    may_name_image = "devcontainer" in files or "devcontainer" in session.state.sandbox.declared
    if not may_name_image:
        _ensure_image(parts, cancel)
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
    parts = consent.adopt(replace(parts, spec=replace(spec, user=user)), files, cancel)
    if may_name_image:
        _ensure_image(parts, cancel)
    return Setup(parts, cancel).prepare()


def _ensure_image(parts: Parts, cancel: Cancel) -> None:
    state, image = parts.workspace.session.state.sandbox, parts.spec.image
    if not state.container or state.had_another_image(image):
        # A pull or a build can take minutes, and must heed Ctrl-C.
        wait_for(background(images.ensure, parts.engine, image, parts.emit), cancel)
