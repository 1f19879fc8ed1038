"""Building a workbench from a session and its settings."""

from collections.abc import Callable
from dataclasses import dataclass, field

from astra.base.redaction import Redactor
from astra.events import Emit
from astra.sandbox.engine import images
from astra.sandbox.engine.client import Engine
from astra.sandbox.engine.container import Container
from astra.sandbox.network.network import Network
from astra.sandbox.network.policy import parse_rule
from astra.sandbox.spec import Resources, Spec
from astra.settings import Settings
from astra.storage.sessions.session import Session
from astra.workbench.docker_container import DockerContainer
from astra.workbench.history.timeline import Timeline
from astra.workbench.home import Home
from astra.workbench.parts import Parts
from astra.workbench.workbench import Workbench
from astra.workbench.workspace.in_image import ImageWorkspace
from astra.workbench.workspace.interface import Workspace


@dataclass(frozen=True)
class RunContext:
    """What all the workbenches of one run share."""

    home: Home
    engine: Engine
    emit: Emit
    redactor: Redactor = field(default_factory=Redactor)
    allows_host: Callable[[str, int], bool] | None = None
    """Asks the user whether the sandbox may reach a host and port. It is None in an unattended run."""
    confirm: Callable[[str], bool] | None = None
    """Asks the user a yes-or-no question. It is None in an unattended run."""


def assemble(context: RunContext, session: Session, settings: Settings, repository: str | None = None) -> Workbench:
    """Build a workbench without starting it. `repository` is the project's path in the image, if it lies there."""
    home, engine, emit, identity = context.home, context.engine, context.emit, context.home.identity(session.id)
    workspace: Workspace = (
        ImageWorkspace(Timeline(session, home.trees), repository, emit) if repository else home.workspace(session, emit)
    )

    def sidecar_image(needed: bool) -> str | None:
        return images.ensure(engine, None, emit)["Id"] if needed else None

    has_setup = settings.setup not in (None, "none")
    can_open = settings.allow_host or settings.network == "public" or settings.allow_install or has_setup
    network = (_NetworkWithoutRelay if repository and not can_open else Network)(
        map(parse_rule, settings.allow_host),
        settings.network == "public",
        identity.folder / "network.jsonl",
        context.allows_host,
        sidecar_image=sidecar_image,
        redact=context.redactor,
        emit=emit,
    )
    cached_setup, setup = session.state.sandbox.cached_setup, session.state.sandbox.setup
    spec = Spec(
        identity,
        settings.image,
        home.identity(cached_setup.name) if cached_setup else None,
        resources_of(settings),
        settings.max_output,
        settings.user,
        settings.runtime,
        network.env | (setup.env if setup else {}) | settings.variables(),
        context.redactor,
        tracked=workspace.is_checkpointed,
        time_zone=session.state.time_zone,
    )
    return Workbench(Parts(home, engine, workspace, network, spec, settings, emit, context.confirm), DockerContainer)


def resources_of(settings: Settings) -> Resources:
    return Resources(settings.memory, settings.cpus, settings.pids, settings.disk)


class _NetworkWithoutRelay(Network):
    """The network of a batch task that may reach no host.

    A relay could only report the hosts that were asked for, which is not worth a Python process for each task.
    """

    def attach(self, container: Container) -> None:
        pass
