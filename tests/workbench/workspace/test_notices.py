"""What is said about the workspace, with no sandbox."""

import threading

from astra.events import Notice
from astra.workbench.workspace.notices import announcing


def test_progress_is_shown_while_slow_work_lasts_and_not_for_quick_work():
    events, shown = [], threading.Event()
    with announcing(events.append, lambda: "Quick"):
        pass
    with announcing(lambda event: (events.append(event), shown.set()), lambda: "Slow"):
        assert shown.wait(30)
    assert events[0] == Notice("Slow", "progress")
