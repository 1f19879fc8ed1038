"""From settings to a running workbench."""

from collections.abc import Callable
from dataclasses import dataclass, field

from astra.cancel import Cancel
from astra.events import Emit
from astra.redact import Redactor
from astra.sandbox import images
from astra.sandbox.engine import Engine
from astra.sandbox.network.network import Network
from astra.sandbox.network.policy import parse_rule
from astra.sandbox.spec import Resources, Seed, Spec
from astra.sessions.session import Session
from astra.settings import Settings
from astra.threads import background, result
from astra.workbench.home import Home
from astra.workbench.setup.setup import Setup
from astra.workbench.workbench import Workbench


@dataclass(frozen=True)
class Surroundings:
    """What all the workbenches of one run share."""

    home: Home
    engine: Engine
    emit: Emit
    redactor: Redactor = field(default_factory=Redactor)
    allows_host: Callable[[str, int], bool] | None = None
    confirm: Callable[[str], bool] | None = None
    """Asks the user a question, if there is one to ask."""


def assemble(around: Surroundings, session: Session, settings: Settings) -> Workbench:
    """Nothing is started yet. Close the workbench whether or not it starts."""
    home, engine, emit = around.home, around.engine, around.emit
    ground = home.ground(session, emit)

    def sidecar_image(needed: bool) -> str | None:
        return images.ensure(engine, None, emit)["Id"] if needed else None

    network = Network(
        map(parse_rule, settings.allow_host),
        settings.network == "public",
        ground.owner.folder / "network.jsonl",
        around.allows_host,
        sidecar_image=sidecar_image,
        redact=around.redactor,
    )
    seed, setup = session.state.seed, session.state.setup
    spec = Spec(
        ground.owner,
        settings.image,
        Seed(home.owner(seed.owner), seed.overlay) if seed else None,
        resources_of(settings),
        settings.max_output,
        settings.user,
        settings.runtime,
        network.env | (setup.env if setup else {}) | settings.variables(),
        around.redactor,
    )
    return Workbench(engine, spec, ground, network, settings, emit)


def start(around: Surroundings, bench: Workbench, cancel: Cancel, *, early: bool = False) -> None:
    """With its dependencies. `early` is as for `Workbench.start`, and never lets a setup overlap the model."""
    if not bench.ground.session.state.container:  # A pull or a build can take minutes, and must heed Ctrl-C.
        result(background(images.ensure, around.engine, bench.settings.image, around.emit), cancel)
    Setup(around.home, bench, around.confirm, cancel).start(early=early)


def resources_of(settings: Settings) -> Resources:
    return Resources(settings.memory, settings.cpus, settings.pids, settings.disk)
