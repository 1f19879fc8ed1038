"""What is said about the workspace, with no sandbox."""

import threading

from astra.events import Notice
from astra.workbench.workspace.notices import showing_progress


def test_progress_is_shown_while_slow_work_lasts_and_not_for_quick_work():
    events, shown = [], threading.Event()
    with showing_progress(events.append, lambda: "Quick"):
        pass
    with showing_progress(lambda event: (events.append(event), shown.set()), lambda: "Slow"):
        assert shown.wait(30)
    assert events[0] == Notice("Slow", "progress")
