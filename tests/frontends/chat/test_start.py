"""A conversation whose sandbox is slow to start, or fails to."""

from contextlib import closing, contextmanager

import pytest

from astra.errors import SandboxError
from astra.events import Notice, Replied
from astra.frontends.chat.controller import Chat
from astra.frontends.chat.events import Report, TerminalHandover
from astra.frontends.evals.scripted_model import ScriptedServer, act
from astra.runtime.launch import Launch
from astra.workbench.docker_container import DockerContainer
from tests.driver import KEY

pytestmark = pytest.mark.usefixtures("image")  # The network relay runs on the default image.


@contextmanager
def opened(astra, *script, **flags):
    with ScriptedServer(script) as server:
        given = {"model": "scripted", "base_url": server.url, "api_key": KEY, "image": astra.image, "yolo": True}
        with closing(Chat(given | flags, astra.workspace, None, Launch.endpoint, has_terminal=True)) as chat:
            chat.begin()
            yield chat


def wait_for(chat, kind, text):
    while not (isinstance(event := chat.events.get(timeout=60), kind) and text in repr(event)):
        assert not (isinstance(event, Report) and event.tone == "bad"), event
    return event


def test_cancelling_and_leaving_do_not_wait_for_a_slow_start(astra):
    with opened(astra, setup="echo begun; sleep 600") as chat:
        wait_for(chat, Notice, "'begun'")
        chat.submit("Hi")
        wait_for(chat, object, "Requested")
        chat.interrupt()
        wait_for(chat, Notice, "Cancelled.")
        chat.submit("/new")
        wait_for(chat, Notice, "'begun'")
        assert len(list(astra.home.glob("state/setup-*"))) == 1
    assert (astra.leftovers(), astra.sessions()) == ([], [])


@pytest.mark.slow
def test_a_failed_start_is_tried_again(astra):
    setup = "echo built > built.txt; test -e mend*"
    with opened(astra, act("cp built.txt first"), "Done.", act("cp built.txt second"), "Again.", setup=setup) as chat:
        wait_for(chat, Report, "The setup failed")
        astra.write({"mended": ""})
        chat.submit("Go")
        wait_for(chat, Replied, "Done.")
        chat.submit("/new")
        chat.submit("Go")
        wait_for(chat, Replied, "Again.")
    assert sorted(path.name for path in astra.workspace.iterdir()) == ["first", "mended", "second"]


def test_a_start_that_failed_after_its_setup_keeps_that_for_the_next(astra, monkeypatch):
    after_start, failures = DockerContainer.after_start, [SandboxError("The engine broke off.")]

    def fail_once(container, cancel):
        after_start(container, cancel)
        if container.services and failures:  # The setup's own sandbox has no services.
            raise failures.pop()

    monkeypatch.setattr(DockerContainer, "after_start", fail_once)
    look = act("cat ~/made > seen; echo $PATH >> seen")
    with opened(astra, look, "Done.", setup="echo begun; echo made > ~/made", service=["true"]) as chat:
        wait_for(chat, Notice, "'begun'")  # The setup runs before the failure.
        wait_for(chat, Report, "broke off")
        chat.submit("Go")
        wait_for(chat, Replied, "Done.")
    assert (astra.workspace / "seen").read_text().startswith("made\n/workspace/.venv/bin:")


def test_a_shell_that_is_cancelled_before_it_opens_stays_shut(astra):
    with opened(astra) as chat:
        chat.submit("/shell")
        handover = wait_for(chat, TerminalHandover, "This is the sandbox")
        chat.interrupt()
        wait_for(chat, Notice, "Cancelled.")
        handover.run(lambda greeting: pytest.fail(f"The shell opened: {greeting}"))
