"""No byte of the user's is lost, `diff` holds exactly the agent's changes, and no credential enters the copy."""

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis.stateful import run_state_machine_as_test

from tests.workbench.workspace.machine import Machine


@pytest.mark.thorough
def test_the_promises_hold_in_any_interleaving():
    """A failing sequence is reported as it was found, since shrinking it would outlast the test's time limit."""
    thorough = settings(
        max_examples=80, stateful_step_count=20, suppress_health_check=list(HealthCheck), phases=[Phase.generate]
    )
    run_state_machine_as_test(Machine, settings=thorough)
