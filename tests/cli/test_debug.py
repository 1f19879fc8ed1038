"""`--debug` writes a log that is useful, and that holds no secret."""

import logging
import os
import re
import subprocess
import sys
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from astra import __version__
from astra.base import debug, redaction
from astra.cli.app import expand, root_command
from astra.cli.debug import with_debug
from astra.frontends.evals.scripted_model import act, whole
from scripts.reference import reference
from tests.driver import KEY
from tests.sandbox.network.servers import serving

pytestmark = pytest.mark.thorough


def logs(home):
    return sorted(home.glob("logs/*"))


def python(*words, **env):
    return subprocess.run([sys.executable, *words], env=os.environ | env, capture_output=True, text=True, input="")


def cli(*words, **env):
    return python("-m", "astra", *words, **env)


@pytest.fixture(autouse=True)
def _own_secrets(monkeypatch):
    monkeypatch.setattr(redaction, "_remembered", set())


def test_the_log_of_a_run_is_useful_and_holds_no_secret(astra, image):
    astra.write({"notes.txt": "hush-file\n"})
    astra.env |= {"HTTPS_PROXY": "http://hush-user:hush-proxy@127.0.0.1:9", "PLAIN": "hush-variable"}
    busy = whole({"error": {"message": "hush-server"}}, 503, {"Retry-After": "0", "X-Note": "hush-header"})
    with serving() as server:
        fetch = f"curl -s --noproxy '' http://{server.address}/hush-path?hush-query; curl -s http://$GIVEN.test/"
        flags = ["--debug", "-t", "Mind hush-task.", "--api-key", "hush-key", "--allow-host", server.address]
        flags += ["--env", "GIVEN=Hush-Given", "--env", "PLAIN"]
        run = astra.run(busy, act(f"cat notes.txt; env; {fetch} # hush-command"), flags=flags, image=image)
    assert (run.code, "hush-file" in run.seen(2), len(server.requests)) == (0, True, 1)
    (path,) = logs(astra.home)
    assert run.err.startswith(f"astra: The debug log is {path}\n")
    assert path.stat().st_mode & 0o777 == 0o600
    log = path.read_text()
    assert not re.findall(f"(?i).*(?:hush|{KEY}|\\?).*", log)
    assert all(re.match(r"[\d:.]+ \[.+?\] astra\.|  ", line) for line in log.splitlines())
    for fact in (
        rf"astra {__version__}, Python 3",
        r"Began astra sandbox --task --model --base-url --api-key --image --allow-host --env --debug\n",
        r"'ServerVersion': '\d",
        r"POST /v[\d.]+/containers/create: 201 in [\d.]+ s",
        r"127.0.0.1:\d+: 503 after [\d.]+ s",
        r"Retry 1 in 0.0 s, after a ServerError",
        r"127.0.0.1:\d+: 200 after",
        rf"allowed {server.address}",
        r"blocked \[redacted.*\.test:80",
        r"Ended with exit code 0\n",
    ):
        assert re.search(fact, log), log


def test_a_login_in_the_base_url_is_not_logged(home):
    run = cli("-t", "x", "-m", "x", "--base-url", "http://me:hush-login@127.0.0.1:9/v1", "--debug")
    log = logs(home)[0].read_text()
    assert (run.returncode, "astra.errors.UsageError" in log, "hush" in log) == (2, True, False)


@pytest.mark.parametrize(
    ("words", "is_on"),
    [
        ("--debug sessions list", True),
        ("sessions --debug list", True),
        ("sessions list --debug", True),
        ("--debug --sessions", True),
        ("--debug diff last", True),
        ("--resume none --debug -t x", True),
        ("sessions list", False),
        ("-t --debug", False),
        ("diff -- --debug", False),
        ("--debug --help", False),
        ("--debug --version", False),
    ],
)
def test_where_the_option_counts(home, words, is_on):
    run = cli(*words.split())
    assert (len(logs(home)), "debug log" in run.stderr, "Usage:" in run.stderr) == (is_on, is_on, False)


def test_every_command_takes_it_and_the_help_says_so():
    commands = [with_debug(root_command())]
    for command in commands:
        commands += getattr(command, "commands", {}).values()
        assert [each.opts for each in command.params].count(["--debug"]) == 1
    assert "--debug" in cli("--help").stdout
    assert "--debug" in reference()
    assert expand(["--resume", "ab", "--debug", "folder"])[0] == "chat"


BUG = """
import logging, sys
from astra import api
from astra.base import threads
logging.basicConfig(level=logging.DEBUG)
def launching(*_):
    logging.getLogger("urllib3").debug("a library's record")
    logging.getLogger("astra.test").debug("%s %s", *sys.argv[1:])
    threads.background(int, "hush-thread").exception()
    raise KeyError("hush-error")
api.launching = launching
for _ in range(2):
    try: api.run_task("hush-task", api_key=sys.argv[1])
    except KeyError: pass
"""


@pytest.mark.parametrize("value", ["", "0"])
def test_nothing_is_logged_unless_asked(home, value):
    assert python("-c", BUG, "a", "b", ASTRA_DEBUG=value).stderr == "DEBUG:urllib3:a library's record\n" * 2
    assert logs(home) == []


def test_the_api_logs_failures_without_their_messages(home):
    run = python("-c", BUG, "hush-key", "hush-token", ASTRA_DEBUG="1", SOME_TOKEN="hush-token")
    (path,) = logs(home)
    log = path.read_text()
    assert re.search(r"Began run_task\(api_key\)\n.*astra.test: \[redacted\] \[redacted\]\n", log)
    assert re.search(r"\[int\] astra.base.threads: The thread failed.\n  ValueError\n", log)
    assert re.search(r"Ended\n  KeyError\n(    .*\n)*    __main__:10 in launching\n", log)
    assert ("hush" in log + run.stderr, "library" in log) == (False, False)


def test_logs_are_bounded_in_number_and_size(home):
    (home / "logs").mkdir()
    for age, name in enumerate([*(f"debug-{number}.log" for number in range(30)), "debug-29.log.1", "notes"]):
        (home / "logs" / name).touch()
        os.utime(home / "logs" / name, (0, 1000 - age))
    flood = "for n in range(15_000): logging.getLogger('astra.test').debug('%d %s', n, 'x' * 2000)"
    python("-c", f"import logging, astra.base.debug\nwith astra.base.debug.logged('x', asked=True):\n {flood}")
    new, earlier = [path for path in logs(home) if len(path.name) > 20]
    kept = {"notes", *(f"debug-{number}.log" for number in range(debug.MAX_LOGS - 1))}
    assert {path.name for path in logs(home)} == {new.name, earlier.name, *kept}
    assert all(path.stat().st_size < debug.MAX_BYTES + 2000 for path in (new, earlier))
    assert ("14999 x" in new.read_text(), new.stat().st_mode & 0o777) == (True, 0o600)


def test_a_log_that_cannot_be_opened_does_not_stop_the_command(home):
    (home / "logs").touch()
    run = cli("--debug", "sessions", "list", "--json")
    assert (run.returncode, run.stdout, "There is no debug log" in run.stderr) == (0, "[]\n", True)


def rendered(message, *arguments):
    return debug.render(logging.LogRecord("astra", logging.DEBUG, "", 0, message, arguments, None))


@given(st.text(), st.text(), st.sampled_from([str, repr, lambda text: quote(text, "")]))
def test_a_redactors_value_is_struck_and_a_record_is_one_inert_line(middle, context, spell):
    redaction.Redactor({"NAME": (secret := f"hush{middle}hush")})
    line = rendered("%s %s", context.replace("hush", ""), spell(secret))
    assert "hush" not in line
    assert not re.search(r"[\x00-\x08\x0a-\x1f\x7f-\x9f]", line[:-1])


@pytest.mark.parametrize(
    ("call", "text"),
    [
        (["%s", "http://me:hush@host/path?hush=1"], "http://[redacted]@host/path?[redacted]"),
        (["failed: %r", OSError(2, "hush")], "failed: 'FileNotFoundError (ENOENT)'"),
        ([ValueError("hush")], "ValueError"),
        (["%d steps", "hush"], "%d steps"),
    ],
)
def test_a_careless_log_call_gives_nothing_away(call, text):
    assert rendered(*call).endswith(f"astra: {text}\n")
