"""What a live session is made of."""

from collections.abc import Callable
from dataclasses import dataclass

from astra.events import Emit
from astra.sandbox.engine.client import Engine
from astra.sandbox.network.network import Network
from astra.sandbox.spec import Spec
from astra.settings import Settings
from astra.workbench.home import Home
from astra.workbench.workspace.interface import Workspace


@dataclass(frozen=True)
class Parts:
    home: Home
    engine: Engine
    workspace: Workspace
    network: Network
    spec: Spec
    settings: Settings
    emit: Emit
    confirm: Callable[[str], bool] | None = None
    """Asks the user a yes-or-no question. It is None in an unattended run."""
