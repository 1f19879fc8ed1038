"""The command itself, against servers that refuse what the providers refuse."""

import json

import pytest

from astra.base.config import update_config
from tests.models.servers import MessagesServer, ResponsesServer, Turn, bash
from tests.models.servers.base import KEY


@pytest.fixture(autouse=True)
def _addresses_come_from_variables(world):
    update_config(provider_urls=None)


@pytest.mark.parametrize("kind", [MessagesServer, ResponsesServer])
def test_a_run_is_compacted_and_resumed_with_no_request_refused(astra, kind):
    steps = [bash(f"seq {n}0000 {n}0900", "true") for n in range(1, 9)]
    with kind([*steps, "Done.", bash("echo again"), Turn("Done again.")]) as server:
        astra.env = server.environment
        first = astra("-t", "Do it.", "--image", astra.image, "--context-window", "12000")
        second = astra("resume", "last", "-t", "Once more.", "--effort", "low")
    assert (first.code, second.code, server.refusals) == (0, 0, [])
    assert ("compacted" in first.err, second.out.strip()) == (True, "Done again.")
    assert b"Let me think." in server.requests[-1].body
    assert b'"effort":"low"' in server.requests[-1].body


@pytest.mark.slow
def test_a_session_keeps_the_protocol_that_it_stored(astra):
    submit = "```bash\necho COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT\n```"
    with MessagesServer([submit, submit]) as server:
        astra.env = server.environment
        first = astra("-t", "Do it.", "--image", astra.image, "--protocol", "text")
        second = astra("resume", "last", "-t", "Once more.")
    assert (first.code, second.code, server.refusals) == (0, 0, [])
    assert "tools" not in server.requests[-1].json
    assert b"Let me think." in server.requests[-1].body


def test_reasoning_that_holds_a_secret_is_not_stored(astra):
    with ResponsesServer([Turn(f"It is {KEY}.", bash("true").calls), "Done."]) as server:
        astra.env = server.environment
        finished = astra("-t", "Do it.", "--image", astra.image)
    assert (finished.code, server.refusals) == (0, [])
    stored = json.dumps(astra.trajectory())
    assert (KEY in stored, stored.count("encrypted_content")) == (False, 1)
