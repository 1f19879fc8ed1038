"""Tells the user of a chat when a program in the sandbox begins to listen."""

from astra.events import Emit, Notice
from astra.workbench.workbench import Workbench

_FIRST_EPHEMERAL = 32768
"""From here on, a port was most likely picked at random, by a test or a tool's helper process."""
_MAX_OFFERS = 10


class PortOffers:
    """Offers each port once in a session. An offer is only a notice, so that it never holds up the agent."""

    def __init__(self, workbench: Workbench, emit: Emit) -> None:
        self.listening: list[int] = []
        self._workbench, self._emit = workbench, emit

    def update(self, listening: list[int]) -> None:
        self.listening, state = listening, self._workbench.session.state.conversation
        known = {*state.offered_ports, *self._workbench.network.published}
        new = sorted(port for port in set(listening) - known if port < _FIRST_EPHEMERAL)
        if ports := new[: _MAX_OFFERS - len(state.offered_ports)]:
            state.offered_ports = [*state.offered_ports, *ports]
            named = " ".join(map(str, ports))
            self._emit(Notice(f"A server is listening in the sandbox. To open it: /publish {named}"))
