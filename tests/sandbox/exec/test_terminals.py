"""astra-terminal, on the real engine."""

import time

import pytest

from astra.base.redaction import Redactor
from astra.frontends.evals.scripted_model import act
from astra.sandbox.exec.helpers import terminal_read, terminal_send, terminal_start, terminal_stop
from tests.sandboxes import running

SECRET = "hush-hush-1"


@pytest.fixture(scope="module")
def debian(engine, tmp_path_factory, image):
    with running(engine, tmp_path_factory.mktemp("box"), image) as box:
        yield box


@pytest.fixture(scope="module")
def box(engine, tmp_path_factory, busybox_image):
    secrets = {"env": {"KEY": SECRET}, "redactor": Redactor({"KEY": SECRET})}
    with running(engine, tmp_path_factory.mktemp("box"), busybox_image, **secrets) as box:
        yield box


def read_until(box, name, command, wanted):
    """A busy machine can make a program pause for longer than it takes to count as quiet."""
    output = box(command).output
    for _ in range(5):
        if wanted not in output:
            output += box(terminal_read(name)).output
    assert wanted in output
    return output


def test_pdb(debian):
    (debian.workspace / "p.py").write_text("x = 6 * 7\nbreakpoint()\nraise SystemExit(3)\n")
    read_until(debian, "pdb", terminal_start("pdb", "python3 p.py", wait=30), "(Pdb) ")
    assert debian(terminal_send("pdb", "p x")).output == "p x\n42\n(Pdb) \n[The terminal pdb is still running.]\n"
    read_until(debian, "pdb", terminal_send("pdb", "c"), "has ended with exit code 3.]")
    assert "no terminal named 'pdb'" in debian(terminal_read("pdb")).output


def test_a_server_survives_a_timeout_and_obeys_ctrl_c(debian):
    read_until(debian, "web", terminal_start("web", "python3 -m http.server -b 127.0.0.1 8000", wait=30), "Serving")
    assert "timed out" in debian("sleep 300", timeout=0.3).exception
    read_until(debian, "web", f"curl -so /dev/null 127.0.0.1:8000/gone; {terminal_read('web')}", '/gone HTTP/1.1" 404')
    read_until(debian, "web", terminal_send("web", keys=["Ctrl-C"]), "has ended with exit code 0.]")


def test_a_timeout_leaves_a_shells_job_in_the_foreground(debian):
    read_until(debian, "bash", terminal_start("bash", "bash --norc"), "$ ")
    read_until(debian, "bash", terminal_send("bash", "sed s/ping/pong/", wait=0.5), "pong/")
    debian("sleep 300", timeout=0.1)
    for _ in range(100):
        with debian.sandbox.running.process_control.frozen():
            pass
    assert read_until(debian, "bash", terminal_send("bash", "ping"), "pong").startswith("ping\npong\n")
    debian(terminal_stop("bash"))


def test_a_shell_has_a_pty_and_the_callers_folder_and_variables(box):
    read_until(box, "sh", f"cd /tmp; export X='a b'; {terminal_start('sh', 'sh')}", "$ ")
    line = r"""printf '\033[1m%s\033[0m\n' "$(tty)" "$PWD $X $KEY $(id -u)"; astra-terminal read sh"""
    output = read_until(box, "sh", terminal_send("sh", line), "not on a terminal")
    assert "\n/dev/pts/" in output
    assert f"\n/tmp a b [redacted KEY] {box.workspace.stat().st_uid}\n" in output
    assert "\x1b" not in output
    box(terminal_send("sh", "(trap '' HUP TERM; sleep 300) & sleep 301", wait=0.3))
    assert "has ended with exit code" in box(terminal_stop("sh")).output
    assert not box.sandbox.running.has_jobs()


@pytest.mark.parametrize("command", ["sleep 300", "trap '' HUP; exec sleep 300 </dev/null >/dev/null 2>&1"])
def test_a_terminal_is_a_background_job(box, command):
    container = box.sandbox.running
    box(terminal_start("job", command, wait=0.2))
    assert container.has_jobs()
    box("true")
    assert not container.is_idle
    assert container.end_jobs()
    assert not container.has_jobs()
    assert "has ended with exit code 143" in box(terminal_read("job")).output


def test_a_wait_ends_with_its_action_and_loses_no_output(box):
    box(terminal_start("ticks", "echo first; while :; do echo tick; sleep 0.05; done", wait=0))
    result = box(terminal_read("ticks", wait=600), timeout=0.5)
    assert result.exception == "The action timed out after 0.5 seconds, and all that it started was killed."
    assert "tick\n" * 5 in box(terminal_stop("ticks")).output


@pytest.mark.parametrize("delay", [0, 0.003, 0.01, 0.5])
def test_a_helper_in_the_background_does_not_wait_for_good(box, delay):
    status = box.workspace / f"status-{delay}"
    box(f"(sleep {delay}; astra-terminal read none; echo $? >new; mv new {status.name}) >said 2>&1 &")
    for _ in range(200):
        time.sleep(0 if status.exists() else 0.05)
    assert status.read_text() == "1\n"
    assert delay < 0.5 or "Its action has ended" in (box.workspace / "said").read_text()
    assert "no terminal named" in box(terminal_read("none")).output


def test_a_flood_is_cut(box):
    output = box(terminal_start("flood", "seq 50000", wait=30)).output
    assert output.startswith("1\n2\n")
    assert len(output) < 8300
    assert output.count("of output cut") == 1
    box(terminal_stop("flood"))


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("astra-terminal", "usage"),
        ("astra-terminal start a python -i", "usage"),
        (terminal_start("a b", "true"), "one word"),
        (terminal_start("busy", "true"), "still running. Stop it"),
        (terminal_send("busy", keys=["hyper-x"]), "not a key"),
        (terminal_read("other"), "There are: busy"),
        (terminal_read("busy", wait=-1), "number of seconds"),
    ],
)
def test_refusals(box, command, message):
    box(terminal_start("busy", "cat", wait=0))
    result = box(command)
    assert result.returncode == 1
    assert message in result.output


def test_a_terminals_files_come_out_and_it_ends_with_the_run(astra):
    command = "trap 'echo last >ended; exit' TERM; read -r line; echo $line >typed; echo ok; sleep 300 & wait"
    assert astra.run(act(terminal_start("t", command, wait=0)), act(terminal_send("t", "hello", wait=30))).code == 0
    assert [(astra.workspace / name).read_text() for name in ("typed", "ended")] == ["hello\n", "last\n"]
    assert not astra.containers()
