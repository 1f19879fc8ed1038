"""The user's own terminal in a session's sandbox."""

from contextlib import ExitStack, closing

from astra.cancel import Cancel
from astra.events import Notice
from astra.runtime.launch import Launch
from astra.runtime.manual import users_turn
from astra.sandbox.engine.client import Engine
from astra.workbench import assemble
from astra.workbench.scratch import scratch_workbench


def open_shell(launch: Launch, step: int | None) -> int:
    home, session = launch.home, launch.session
    with ExitStack() as stack:
        context = assemble.RunContext(home, stack.enter_context(closing(Engine())), launch.emit)
        if step is None:
            workbench = stack.enter_context(closing(assemble.assemble(context, session, launch.settings)))
            workbench.start(Cancel()).result()
            stack.enter_context(users_turn(workbench, Cancel()))
            launch.emit(Notice(f"This is the sandbox of {session.id}. What you change becomes part of its last step."))
        else:
            timeline = home.settled(session, launch.emit)
            workbench = stack.enter_context(
                scratch_workbench(context, timeline, timeline.until(step), launch.settings, Cancel())
            )
            launch.emit(Notice(f"This is a copy of {session.id} after step {step}. It is thrown away when you exit."))
        workbench.publish(launch.settings.publish)
        with workbench.terminal(Cancel()) as attach:
            return attach()
