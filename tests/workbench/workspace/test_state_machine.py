"""No byte of the user's is lost, `diff` holds exactly the agent's changes, and no credential enters the copy."""

from hypothesis import HealthCheck, settings
from hypothesis.stateful import run_state_machine_as_test

from tests.workbench.workspace.machine import Machine


def test_the_promises_hold_in_any_interleaving():
    thorough = settings(max_examples=80, stateful_step_count=20, suppress_health_check=list(HealthCheck))
    run_state_machine_as_test(Machine, settings=thorough)
