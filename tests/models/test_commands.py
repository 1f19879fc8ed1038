"""`astra auth`, `astra models` and the first run."""

import json
import os
import select
import subprocess
import sys

import keyring
import keyring.backend
import keyring.backends.fail
import keyring.backends.null
import pytest
import typer
from typer.testing import CliRunner

from astra.base.config import config_path, read_config, update_config
from astra.cli import auth, first_run
from astra.cli.models import models
from astra.errors import BadKeyError, UsageError
from astra.frontends.evals.scripted_model import whole
from astra.models import keys
from astra.models.catalog import check_key
from astra.models.endpoint import NoKeyError, NoModelError, resolve
from tests.models.support import KEY

LIST = whole({"data": [{"id": "gpt-4o"}, {"id": "odd\x1b[2J[red]"}]})
REFUSED = whole({"error": {"message": "no"}}, 401)

app = typer.Typer()
app.add_typer(auth.app, name="auth")
app.command()(models)


@app.command()
def start(model: str = "", url: str = ""):
    try:
        endpoint = resolve(model, url, None, lambda _: None)
    except (NoModelError, NoKeyError) as error:
        endpoint = first_run.ask_for_missing(error, model)
    typer.echo(f"ready: {endpoint.name} {endpoint.key == KEY}")


def run(*words, typed=None):
    return CliRunner().invoke(app, words, input=typed, catch_exceptions=False)


class Keychain(keyring.backend.KeyringBackend):
    priority = 0

    def __init__(self):
        self.held = {}

    def set_password(self, service, username, password):
        self.held[service, username] = password

    def get_password(self, service, username):
        return self.held.get((service, username))

    def delete_password(self, service, username):
        del self.held[service, username]


@pytest.fixture
def keychain():
    keyring.set_keyring(chain := Keychain())
    yield chain
    keyring.set_keyring(keyring.backends.fail.Keyring())


def test_login_status_and_logout_without_a_keychain(world):
    server = world.serve(LIST, REFUSED, provider="openai", key=None)
    update_config(theirs=1)
    run("auth", "login", "OpenAI", "--key-stdin", typed=f"\ufeff{KEY}\r\n")
    assert server.requests[0].headers["authorization"] == f"Bearer {KEY}"
    assert config_path().stat().st_mode & 0o777 == 0o600
    assert resolve(None, None, None, print).key == KEY
    listed = json.loads(run("auth", "status", "--json").stdout)
    assert listed == [{"provider": "openai", "base_url": server.url, "key_source": str(config_path())}]
    checked = run("auth", "status", "--check")
    assert checked.exit_code == 3
    assert "refused" in checked.stdout
    assert KEY not in checked.output
    with pytest.raises(UsageError, match="--yes"):
        run("auth", "logout")
    run("auth", "logout", "--yes")
    assert KEY not in config_path().read_text()
    assert read_config()["theirs"] == 1


def test_keychain_keeps_the_key_out_of_the_file(world, keychain):
    server = world.serve(LIST)
    run("auth", "login", server.url, "--key-stdin", typed=KEY)
    assert KEY not in config_path().read_text()
    assert read_config()["base_url"] == server.url
    assert resolve("m", server.url, None, print).key == KEY
    run("auth", "logout", "gateway", "--yes")
    assert not keychain.held
    assert not keys.addresses()


def test_keychain_that_forgets_or_is_locked(keychain):
    keys.store("https://a.invalid", KEY)
    keyring.set_keyring(keyring.backends.null.Keyring())
    keys.store("https://b.invalid", KEY)
    keyring.set_keyring(keyring.backends.fail.Keyring())
    assert keys.load("https://b.invalid") == KEY
    with pytest.raises(UsageError, match="locked"):
        keys.load("https://a.invalid")


def test_refused_key_is_not_stored(world):
    server = world.serve(REFUSED, provider="openrouter", key=None)
    with pytest.raises(BadKeyError):
        run("auth", "login", "openrouter", "--key-stdin", typed=KEY)
    assert server.requests[0].path == "/v1/key"
    assert not keys.addresses()
    with pytest.raises(UsageError, match="--key-stdin"):
        run("auth", "login", "openrouter")


@pytest.mark.parametrize(
    ("script", "verdict"), [([LIST, REFUSED], True), ([LIST, LIST], False), ([whole({}, 404)], False)]
)
def test_gateway_confirms_a_key_only_if_it_needs_one(world, script, verdict):
    assert check_key(resolve("m", world.serve(*script).url, KEY, print)) is verdict


def test_first_run_with_a_provider(world):
    world.serve(REFUSED, LIST, LIST, provider="openai", key=None)
    result = run("start", typed=f"nobody\n1\nwrong-key\n{KEY}\n\ntypo\nn\ngpt-4o\n\n")
    assert result.stdout == "ready: openai/gpt-4o True\n"
    assert KEY not in result.output
    assert "\x1b" not in result.output
    assert resolve(read_config()["model"], None, None, print).key == KEY


def test_first_run_with_a_local_gateway(world):
    server = world.serve(whole({"data": [{"id": "only"}]}))
    assert "ready: only" in run("start", typed=f"{server.url}\n\n\n").stdout
    assert (read_config()["model"], read_config()["base_url"]) == ("only", server.url)


def test_missing_key_is_asked_for_and_saved_only_if_wanted(world):
    world.serve(LIST, provider="groq", key=None)
    assert "ready: groq/m True" in run("start", "--model", "groq/m", typed=f"{KEY}\nn\n").stdout
    assert not keys.addresses()
    assert "model" not in read_config()


def test_login_on_a_real_terminal(world):
    world.serve(LIST, LIST, provider="openai", key=None)
    terminal, device = os.openpty()
    command = [sys.executable, "-c", "from astra.cli.auth import app; app()", "login", "openai"]
    with subprocess.Popen(command, stdin=device, stderr=device, start_new_session=True) as process:
        shown = b""
        for prompt, answer in [(b"API key for OpenAI: ", KEY), (b"Model:", "gpt-4o")]:
            while prompt not in shown and select.select([terminal], [], [], 20)[0]:
                shown += os.read(terminal, 999)
            os.write(terminal, f"{answer}\n".encode())
    os.close(terminal), os.close(device)
    assert process.returncode == 0
    assert KEY.encode() not in shown
    assert read_config()["model"] == "openai/gpt-4o"


def test_models_lists_what_answers_and_reports_the_rest(world):
    world.serve(LIST, LIST, provider="openai")
    routed = whole(
        {"data": [{"id": "a/b", "context_length": 9, "pricing": {"prompt": "0.000003", "completion": "-1"}}]}
    )
    world.serve(routed, routed, provider="openrouter")
    world.serve(REFUSED, REFUSED, provider="groq")
    result = run("models", "--json")
    rows = {row.pop("name"): list(row.values()) for row in json.loads(result.stdout)}
    assert (rows["openai/gpt-4o"], rows["openrouter/a/b"]) == ([None, 2.5, 10, 128_000], [None, 3, None, 9])
    assert result.exit_code == 3
    assert "Groq refused" in result.stderr
    assert not world.decoy.requests
    table = run("models").stdout
    assert "128,000" in table
    assert "odd\\x1b[2J[red]" in table


def test_gateway_variable_goes_only_to_the_gateway_in_use(world, monkeypatch):
    current, old = world.serve(LIST), world.serve(LIST)
    update_config(base_url=current.url)
    keys.store(old.url, "olds")
    monkeypatch.setenv("ASTRA_GATEWAY_API_KEY", "currents")
    run("models")
    assert [server.requests[0].headers["authorization"] for server in (current, old)] == [
        "Bearer currents",
        "Bearer olds",
    ]


def test_bad_prices_are_named():
    update_config(prices={"m": {"input": -1, "output": 1}})
    with pytest.raises(UsageError, match=r"prices\.m\.input"):
        run("models")
