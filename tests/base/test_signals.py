import subprocess
import sys

import pytest

pytestmark = pytest.mark.thorough

PROGRAM = """
import contextlib, ctypes, functools, operator, os, signal, threading, time
from astra.errors import Stop
from astra.base.signals import run_until_cancelled
from astra.base.signals import interruptible

libc = ctypes.CDLL(None)
block = functools.partial(os.read, os.pipe()[0], 1)

def terminate():
    os.kill(os.getpid(), signal.SIGTERM)
    block()

def on_another_thread(wait=block):
    threading.Timer(0.1, lambda: signal.pthread_kill(threading.get_ident(), signal.SIGTERM)).start()
    wait()

def just_before_a_read():
    # No bytecode runs between these calls, so no handler can. The pause uses up a nudge as well.
    calls = functools.partial(libc["raise"], signal.SIGTERM), functools.partial(libc.sleep, 1), block
    list(map(operator.call, calls))

def in_a_finalizer():
    type("Garbage", (), {"__del__": lambda _: terminate()})()
    block()

def in_code_that_catches_everything():
    with contextlib.suppress(Exception):
        terminate()
    block()

def in_code_that_wraps_errors():
    try:
        terminate()
    except Exception as error:
        raise RuntimeError from error

def with_a_slow_clean_up():
    try:
        terminate()
    finally:
        try:
            raise OSError
        except OSError:
            time.sleep(0.2)
        print("Cleaned up.")

with interruptible() as cancel:
    try:
        %s
    except Stop as stop:
        print(stop)
    time.sleep(0.1)  # It is not raised again.
"""


def printed(line):
    done = subprocess.run([sys.executable, "-c", PROGRAM % line], capture_output=True, text=True, timeout=30)
    return done.stdout + done.stderr


def test_a_signal_that_lands_on_another_thread_stops_the_wait():
    assert printed("on_another_thread(lambda: cancel.sleep(600))") == "Stopped by SIGTERM.\n"


@pytest.mark.parametrize(
    "moment",
    [
        "on_another_thread",
        "just_before_a_read",
        "in_a_finalizer",
        "in_code_that_catches_everything",
        "in_code_that_wraps_errors",
    ],
)
def test_a_signal_stops_blocked_work_wherever_it_lands(moment):
    assert printed(f"run_until_cancelled({moment}, cancel)") == "Stopped by SIGTERM.\n"


def test_clean_up_runs_to_its_end():
    assert printed("run_until_cancelled(with_a_slow_clean_up, cancel)") == "Cleaned up.\nStopped by SIGTERM.\n"
