import subprocess
import sys

WAITER = """
import signal, threading
from astra.cli.common import interruptible
from astra.errors import Stop

with interruptible() as cancel:
    threading.Timer(0.1, lambda: signal.pthread_kill(threading.get_ident(), signal.SIGTERM)).start()
    try:
        cancel.sleep(600)
    except Stop as stop:
        print(stop)
"""


def test_a_signal_that_lands_on_another_thread_stops_the_wait():
    done = subprocess.run([sys.executable, "-c", WAITER], capture_output=True, text=True, timeout=30)
    assert done.stdout == "Stopped by SIGTERM.\n"
