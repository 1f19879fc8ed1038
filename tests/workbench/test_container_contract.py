"""One contract for the container on Docker and for the fake, as a workbench sees them."""

import time

import pytest

from astra.cancel import Cancel
from astra.errors import Status, Stop
from tests.driver import clean_up
from tests.fake_container import open_workbench

BEAT = "(while :; do echo >>beats; sleep 0.01; done) >/dev/null &"
WAIT_FOR_A_BEAT = "rm -f beats; until [ -e beats ]; do sleep 0.01; done"


@pytest.fixture(params=["fake", pytest.param("docker", marks=pytest.mark.thorough)])
def settings(request, home):
    if request.param == "fake":
        request.getfixturevalue("fake_containers")
        yield {}
    else:
        yield {"image": request.getfixturevalue("busybox_image")}
        clean_up(request.getfixturevalue("engine"), home)


@pytest.fixture
def workbench(settings, folder):
    with open_workbench(folder, **settings) as workbench:
        workbench.start(Cancel()).result()
        yield workbench


def run(workbench, script, timeout=60, **options):
    return workbench.execute(script, timeout, Cancel(), **options)


def is_beating(workbench):
    return run(workbench, "rm -f beats; sleep 0.2; [ -e beats ]").returncode == 0


def test_an_action_gives_its_output_and_status_and_has_a_fresh_shell(workbench, folder):
    shown = []
    result = run(workbench, "x=1; mkdir d; cd d; echo out; echo err >&2; cat; exit 7", show=shown.append)
    assert (result.output, result.returncode, result.exception) == ("out\nerr\n", 7, "")
    assert "".join(shown) == result.output
    assert run(workbench, 'echo "[$x]" *').output == "[] d\n"
    assert "of output cut" in run(workbench, "seq 1000", max_output=100).output
    assert workbench.ask("echo *", Cancel()) == "d\n"
    assert (folder / "d").is_dir()


def test_a_timeout_and_a_cancel_kill_all_that_the_action_started(workbench):
    timed_out = run(workbench, f"{BEAT} sleep 300", timeout=0.2)
    assert timed_out.returncode == -1
    assert timed_out.exception == "The action timed out after 0.2 seconds, and all that it started was killed."
    assert not is_beating(workbench)

    cancel = Cancel()
    script = f"{BEAT} {WAIT_FOR_A_BEAT}; echo so far; sleep 300"
    cancelled = workbench.execute(script, None, cancel, lambda _: cancel.request(Stop(Status.INTERRUPTED, "")))
    assert (cancelled.output, cancelled.returncode) == ("so far\n", -1)
    assert "was interrupted" in cancelled.exception
    assert not is_beating(workbench)


def test_a_job_outlives_its_action_and_a_later_timeout_until_it_is_ended(workbench):
    assert run(workbench, f"{BEAT} echo started").output == "started\n"
    run(workbench, "sleep 300", timeout=0.05)
    workbench.end_turn(end_jobs=False)
    assert run(workbench, WAIT_FOR_A_BEAT).returncode == 0
    workbench.end_turn(end_jobs=True)
    assert not is_beating(workbench)


def test_a_restart_keeps_files_ends_jobs_and_starts_the_services(workbench):
    run(workbench, f"echo kept >note; {BEAT}")
    workbench.begin_turn(workbench.settings.model_copy(update={"service": ["touch served"]}))
    workbench.restart("the test asked for it")
    assert run(workbench, "until [ -e served ]; do sleep 0.01; done; cat note").output == "kept\n"
    assert (workbench.restarts, is_beating(workbench)) == (1, False)


def test_a_stop_ends_jobs_and_hands_over_their_files(settings, folder):
    with open_workbench(folder, **settings) as workbench:
        workbench.start(Cancel()).result()
        run(workbench, f"{BEAT} {WAIT_FOR_A_BEAT}")
    beats = (workbench.root / "beats").read_text()
    time.sleep(0.1)  # A job that had survived would beat ten times meanwhile.
    assert (workbench.root / "beats").read_text() == (folder / "beats").read_text() == beats
