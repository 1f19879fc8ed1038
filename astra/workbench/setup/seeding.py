"""Running the services beside a dev container's create commands, which often migrate or fill a database."""

from collections.abc import Iterator
from contextlib import contextmanager

from astra.cancel import Cancel
from astra.sandbox.sandbox import Sandbox
from astra.storage.sessions.state import SandboxState, Service


def services_in_setup(state: SandboxState) -> list[Service]:
    """They share the setup's public network, to which the user has agreed only along with the create commands."""
    return state.services if any(declared.commands for declared in state.declared.values()) else []


@contextmanager
def seeding(sandbox: Sandbox, state: SandboxState, cancel: Cancel) -> Iterator[None]:
    """Run the services in a setup's sandbox for the block. Their data is then cached with the setup."""
    services = services_in_setup(state)
    sandbox.services.start(services, sandbox.running, cancel)
    yield
    sandbox.services.save(services)
