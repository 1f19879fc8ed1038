"""One contract for every image: the default one and BusyBox, as a stranger and as root."""

import os
import re

import pytest

from astra.cancel import Cancel
from astra.errors import Status, Stop
from tests.sandboxes import STRANGER, running


@pytest.fixture(
    scope="module",
    params=[(image, owner) for image in ("image", "busybox_image") for owner in dict.fromkeys([STRANGER, os.getuid()])],
    ids=str,
)
def box(request, engine, tmp_path_factory):
    image, owner = request.param
    with running(engine, tmp_path_factory.mktemp("box"), request.getfixturevalue(image), owner=owner) as box:
        yield box


@pytest.fixture(autouse=True)
def _no_jobs_left(box):
    yield
    box.sandbox.running.end_jobs()


def sleepers(box):
    return sorted(re.findall(r"sleep (3\d\d)", box("cat /proc/[0-9]*/cmdline | tr '\\0' ' '").output))


def test_each_action_gets_a_fresh_shell(box):
    assert box("x=1; export y=2; cd /tmp; echo kept >f; exit 7").returncode == 7
    assert box('echo "$x$y" $PWD $(cat /tmp/f) >&2').output == " /workspace kept\n"


def test_user_has_a_name_a_home_and_owns_its_files(box):
    assert box('mkdir d && touch d/f ~/note && [ "$(whoami)" = "$USER" ]').returncode == 0
    assert (box.workspace / "d/f").stat().st_uid == box.workspace.stat().st_uid


def test_container_is_hardened(box):
    status = dict(line.split(":\t") for line in box("grep -E '^(Cap|NoNew|Uid)' /proc/self/status").output.splitlines())
    has_own_kernel = box.sandbox.running.container.has_own_kernel  # gVisor shows neither this flag nor a device's.
    assert has_own_kernel or status["NoNewPrivs"] == "1"
    assert int(status["CapEff"], 16) == (0b11001011 if status["Uid"].startswith("0") else 0)
    assert box("ls /sys/class/net/*/flags /var/run/docker.sock 2>/dev/null | grep -E 'eth|sock'").output == ""
    assert box("grep -c localhost /etc/hosts").output == "2\n"
    assert has_own_kernel or box("cat /sys/class/net/lo/flags").output == "0x9\n"


def test_timeout_kills_all_that_the_action_started_and_spares_earlier_jobs(box):
    box("sleep 300 & (sleep 0.3; sleep 304 &) &")
    result = box("echo start; trap '' TERM; (setsid env -i sleep 301 &); sleep 302 & sleep 303", timeout=1)
    assert (result.output, result.returncode) == ("start\n", -1)
    assert result.exception == "The action timed out after 1 seconds, and all that it started was killed."
    assert sleepers(box) == ["300", "304"]


def test_an_action_cannot_reach_the_shell_that_kills_it(box):
    process_control = box.sandbox.running.process_control.shell.call("eval", "echo $$").decode().strip()
    assert re.search("Permission denied|Bad file descriptor", box(f"echo exit >/proc/{process_control}/fd/0").output)


def test_term_comes_before_kill(box):
    assert box("trap 'echo tidied; exit' TERM; sleep 300 & wait", timeout=0.5).output.endswith("tidied\n")


def test_a_process_that_keeps_moving_is_caught(box):
    result = box("trap '' TERM; hop() { echo x >>/tmp/hops; hop & }; (hop); sleep 300", timeout=0.3)
    assert "restarted" not in result.exception
    assert box("a=$(wc -l </tmp/hops); sleep 0.2; [ $a = $(wc -l </tmp/hops) ]").returncode == 0


def test_cancel_kills_and_keeps_partial_output(box):
    cancel = Cancel()
    result = box("echo so far; sleep 300", None, cancel, lambda _: cancel.request(Stop(Status.INTERRUPTED, "")))
    assert result.output == "so far\n"
    assert "interrupted" in result.exception
    assert sleepers(box) == []


def test_an_actions_first_process_is_killed_and_the_last_job_before_it_is_not(box):
    for _ in range(10):  # Both start within a clock tick of the action, or nearly, and where in that tick varies.
        box("sleep 300 &")
        cancel = Cancel()
        box("sleep 301 & echo; wait", None, cancel, lambda _, stop=cancel.request: stop(Stop(Status.INTERRUPTED, "")))
    assert sleepers(box) == ["300"] * 10


def test_background_job_neither_blocks_nor_dies_nor_leaks(box):
    assert "started" in box("(while :; do seq 50000; echo x >>/tmp/beats; sleep 0.02; done) & echo started").output
    assert box('a=$(cat /tmp/beats); while [ "$a" = "$(cat /tmp/beats)" ]; do :; done; echo on', 20).output.endswith(
        "on\n"
    )
    assert box("sleep 0.2; echo alone").output == "alone\n"
    assert box.sandbox.running.has_jobs()
    assert box.sandbox.running.end_jobs()
    assert not box.sandbox.running.has_jobs()


def test_signals_have_their_usual_effect(box):
    assert box("sh -c 'kill -INT $$; echo ignored'; echo $?; yes | head -n 1").output.split()[-2:] == ["130", "y"]


@pytest.mark.parametrize(
    ("script", "output"),
    [
        ("read x; cat; echo after", "after\n"),
        ("cat <<'E'\nhi\nE", "hi\n"),
        ("echo hi\n# the end", "hi\n"),
        (r"printf '\377\376\000ok \342\202'; sleep 0.1; printf '\254'", "\ufffd\ufffd\0ok €"),
        ("echo $PAGER $GIT_EDITOR; [ -t 1 ] || echo no terminal", "cat true\nno terminal\n"),
        ("for i in 1 2 3; do (sleep 0.01 &); done; sleep 0.3; cat /proc/[0-9]*/stat | grep -c ') Z'", "0\n"),
    ],
)
def test_output(box, script, output):
    assert box(script).output == output


def test_huge_script(box):
    text = "0123456789 $HOME `x` \\ 'é'\n" * 12_000
    box(f"cat >big.txt <<'EOF'\n{text}EOF")
    assert (box.workspace / "big.txt").read_text() == text


def test_no_part_of_a_script_runs_if_it_cannot_be_saved(box):
    box("head -c 70000000 /dev/zero >/dev/astra/run/filler")  # This fills only the container's own small tmpfs.
    try:
        result = box("cat >/dev/null <<'EOF'\n" + "touch ran\n" * 50_000 + "EOF")
    finally:
        box.sandbox.running.root_shell.call("rm", "-f", "/dev/astra/run/filler")
    assert "cut off" in result.exception
    assert box("[ ! -e ran ]").returncode == 0


def test_cut_output_is_saved_and_only_the_newest_is_kept(box):
    output = box("seq 30000").output
    first, last, path = re.search(r"in lines (\d+) to (\d+)\. .* (/\S+) \.\.\.\]", output).groups()
    assert box(f"sed -n '{first}p;{last}p' {path}; wc -l <{path}").output.split() == [first, last, "30000"]
    assert f"\n{int(first) - 1}\n" in output
    assert f"\n{int(last) + 1}\n" in output
    for count in range(9):
        box(f"seq {5000 + count}")
    assert box(f"[ ! -e {path} ] && ls /dev/astra/run | grep -c ^cut").output == "8\n"


def test_nul_in_a_script_runs_nothing(box):
    assert "NUL" in box("touch a\0b").exception


def test_floods_keep_their_head_and_tail(box):
    output = box("echo first; head -c 50000000 /dev/zero | tr '\\0' x; echo last").output
    assert re.fullmatch(r"first\nx{7994}\n\[\.\.\. 48 MB of output cut.*\]\nx{7995}last\n", output)
    assert len(box("yes", timeout=0.5).output) < 16_200


def test_killing_by_name_does_not_end_the_session(box):
    result = box(
        "for p in /proc/[0-9]*; do case ${p#/proc/} in 1|$$) ;; *) kill ${p#/proc/};; esac; done 2>/dev/null; echo ok"
    )
    assert (result.output, result.exception) == ("ok\n", "")


@pytest.mark.parametrize("signal", ["9", "STOP"])
def test_signalling_everyone_loses_no_file(box, signal):
    assert box(f"echo kept >/tmp/note; kill -{signal} -1; sleep 300", timeout=1).returncode == -1
    assert box("cat /tmp/note").output == "kept\n"
    assert sleepers(box) == []


def test_a_job_that_kills_the_waiting_shell_costs_no_action(box):
    box("sleep 300 &")
    waiting = box.sandbox.running.runner.query("echo $$").strip()
    box.sandbox.running.process_control.shell.call("signal", "KILL", waiting)
    assert box("echo once >>count; cat count").output == "once\n"


def test_nothing_waits_for_the_next_shell_to_be_started_in_its_own_time(box, monkeypatch):
    monkeypatch.setattr("astra.sandbox.exec.runner._YIELD_TO_MODEL_CALL", 3600)
    running = box.sandbox.running
    assert not running.has_jobs()
    assert (box("echo one").output, running.is_idle) == ("one\n", True)
    assert box("echo two").output == "two\n"
    assert running.runner.query("echo three") == "three\n"


def test_container_that_dies_is_restarted_with_its_files(box):
    box("echo kept >/tmp/note")
    kill = lambda _: box.engine.api.kill(box.sandbox.running.container.id)  # noqa: E731
    assert "restarted" in box("echo go; sleep 300", 60, Cancel(), kill).exception
    box.sandbox.running.container.stop()
    result = box("cat /tmp/note")
    assert result.output == "kept\n"
    assert "restarted" in result.exception


def test_killing_everyone_spares_the_container_itself(box):
    box("sleep 300 &")
    box.sandbox.running.kill_all_user_processes()
    assert box("echo on").exception == ""
    assert sleepers(box) == []
