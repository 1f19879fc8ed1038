import signal
from contextlib import suppress

from astra.base.threads import background
from astra.frontends.chat.controller import Chat


def test_ctrl_c_in_the_middle_of_a_question_to_the_chat_leaves_no_lock_held(tmp_path):
    chat = Chat({}, tmp_path, None, lambda _: None)
    before = signal.signal(signal.SIGPROF, signal.default_int_handler)
    try:
        for _ in range(100):
            with suppress(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_PROF, 0.001)
                while chat.busy and not chat.queued:
                    pass
        assert background(lambda: chat.busy).result(10)
    finally:
        signal.signal(signal.SIGPROF, before)
        chat.close()
