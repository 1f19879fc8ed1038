"""Against a real llama.cpp that serves SmolLM2-135M. `tests/models/live.sh` fetches both.

The model is too small to solve a task. These tests prove the protocol, and nothing else.
"""

import json
import shutil
import socket
import subprocess
import sys
import time
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

import httpx
import pytest

from astra.base.config import update_config
from astra.errors import BadKeyError, ContextWindowError, Status, Stop
from astra.events import ModelRetry, Notice, ReplyText
from astra.messages import Extra, Image, Message, ToolCall
from astra.models import catalog
from astra.models.client import connect
from astra.models.endpoint import resolve
from tests.models.support import BASH, KEY, stored, user

pytestmark = pytest.mark.live

LIVE = Path(__file__).parents[2] / ".cache" / "live"
ASTRA = Path(sys.executable).with_name("astra")
WINDOW = 4096
LS = ToolCall(id="a", name="bash", arguments='{"command": "ls"}')
EXAMPLE = [
    user("List the files."),
    Message(role="assistant", content="", extra=Extra(tool_calls=[LS])),
    user("a.py", call_id="a"),
    Message(role="assistant", content="There is a.py."),
]


@pytest.fixture(scope="module")
def llama():
    """An HTTP client for the server, with which to ask it for its own counts."""
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    program = shutil.which("llama-server") or LIVE / "env" / "bin" / "llama-server"
    options = f"--port {port} --api-key {KEY} --ctx-size {WINDOW} --predict 64 --parallel 1 --threads 1 --temp 0"
    # The model's own template has no place for tools. This one adds it.
    template = ["--jinja", "--chat-template-file", Path(__file__).with_name("tools_template.jinja")]
    command = [program, "--model", LIVE / "smollm2.gguf", "--metrics", "--log-disable", *template, *options.split()]
    client = httpx.Client(base_url=f"http://127.0.0.1:{port}", headers={"Authorization": f"Bearer {KEY}"}, timeout=60)
    with subprocess.Popen(command) as server, client:
        try:
            while server.poll() is None:
                with suppress(httpx.TransportError):
                    if client.get("/health").is_success:
                        break
                time.sleep(0.1)
            yield client
        finally:
            server.kill()


@pytest.fixture
def endpoint(llama):
    update_config(provider_urls={"llamacpp": str(llama.base_url.join("/v1"))})
    return resolve("llamacpp/smollm2.gguf", None, KEY, print)


def generated(llama):
    metrics = dict(line.split() for line in llama.get("/metrics").text.splitlines() if not line.startswith("#"))
    return int(metrics["llamacpp:tokens_predicted_total"])


def prompt_tokens(llama, messages):
    plain = [{"role": message.role, "content": message.content} for message in messages]
    prompt = llama.post("/apply-template", json={"messages": plain}).json()["prompt"]
    return len(llama.post("/tokenize", json={"content": prompt}).json()["tokens"])


def test_streams_counts_and_caches(world, llama, endpoint):
    model = world.enter_context(closing(connect(endpoint)))
    history = [user("What is the capital of France?")]
    before = generated(llama)
    first = world.ask(model, history)
    pieces = [event.text for event in world.seen(ReplyText)]
    assert "Paris" in first.text
    assert len(pieces) > 3
    assert "".join(pieces) == first.text
    assert first.usage.prompt_tokens == prompt_tokens(llama, history)
    assert first.usage.completion_tokens == generated(llama) - before

    history += [stored(first), user("And of Italy?")]
    second = world.ask(model, history)
    assert second.usage.prompt_tokens == prompt_tokens(llama, history)
    assert second.usage.cache_read_tokens >= first.usage.prompt_tokens
    assert model.context_window() == WINDOW


def test_native_calls_are_streamed_answered_and_cached(world, endpoint):
    # The model is too small to choose a call, so the server's grammar makes it write one.
    update_config(services={"llamacpp": {"body": {"tool_choice": "required"}}})
    schema = BASH.schema | {"properties": {"command": {"type": "string", "enum": ["ls"]}}}
    forced = world.connect(endpoint.name, protocol="tools", tools=[replace(BASH, schema=schema)])
    history = [*EXAMPLE, user("List the files.")]
    first = world.ask(forced, history)
    assert first.tool_calls
    assert {(call.name, json.loads(call.arguments)["command"]) for call in first.tool_calls} == {("bash", "ls")}

    history += [stored(first), *(user("a.py", call_id=call.id) for call in first.tool_calls)]
    second = world.ask(forced, history)
    assert second.usage.cache_read_tokens >= first.usage.prompt_tokens
    assert not world.seen(ModelRetry)


def test_an_image_that_the_model_cannot_see_is_left_out(world, endpoint):
    picture = Image(name="a.png", media_type="image/png", data="AAAA")
    assert world.ask(world.connect(endpoint.name), [user("Say hello.", images=[picture])]).text
    assert "a.png" in world.seen(Notice)[0].text
    assert not world.seen(ModelRetry)


def test_cut_off_at_the_cap(world, endpoint):
    reply = world.ask(world.enter_context(closing(connect(endpoint, max_tokens=3))), [user("Tell a long story.")])
    assert (reply.cut_off, reply.usage.completion_tokens) == (True, 3)


def test_overflow_is_named_and_not_retried(world, endpoint):
    with closing(connect(endpoint)) as model, pytest.raises(ContextWindowError):
        world.ask(model, [user("many words " * WINDOW)])
    assert not world.seen(ModelRetry)


def test_cancel_in_mid_stream(world, endpoint):
    reason = Stop(Status.INTERRUPTED, "stop")
    with closing(connect(endpoint)) as model, pytest.raises(Stop) as stop:
        model.complete([user("Tell a long story.")], lambda _: world.cancel.request(reason), world.cancel)
    assert stop.value is reason


def test_keys_and_listing(world, endpoint):
    assert [listing.name for listing in catalog.list_models(endpoint)] == [endpoint.name]
    with closing(connect(resolve(endpoint.name, None, "wrong", print))) as model, pytest.raises(BadKeyError):
        world.ask(model)
    with pytest.raises(BadKeyError):
        catalog.check_key(resolve(endpoint.name, None, "wrong", print))


@pytest.fixture
def run_astra(endpoint, busybox_image, tmp_path):
    """Runs the command against the server as a gateway, and gives its exit code and trajectory."""

    def run(task):
        (workspace := tmp_path / "workspace").mkdir()
        model = ["-m", endpoint.model, "--base-url", endpoint.base_url, "--api-key", KEY]
        rest = ["-C", workspace, "--image", busybox_image, "-s", "2", "-o", tmp_path / "run.json"]
        code = subprocess.run([ASTRA, "sandbox", "-t", task, *model, *rest], timeout=300).returncode
        return code, json.loads((tmp_path / "run.json").read_bytes())

    yield run
    subprocess.run([ASTRA, "sessions", "rm", "last", "--yes"], check=True)


def test_command_counts_what_the_server_counts(llama, run_astra):
    before = generated(llama)
    code, saved = run_astra("List the files.")
    messages = [Message.model_validate(message) for message in saved["messages"]]
    prompts = [messages[:index] for index, message in enumerate(messages) if message.role == "assistant"]
    assert code in (0, 1)
    assert saved["info"]["n_calls"] == len(prompts) > 0
    assert saved["info"]["tokens"]["prompt"] == sum(prompt_tokens(llama, prompt) for prompt in prompts)
    assert saved["info"]["tokens"]["completion"] == generated(llama) - before


def test_command_stops_on_a_real_overflow(run_astra):
    code, saved = run_astra("many words " * WINDOW)
    assert (code, saved["info"]["exit_status"]) == (1, "ContextWindowExceeded")
