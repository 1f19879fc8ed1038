"""Time astra beside mini-swe-agent, on Docker and on SWE-ReX, with a scripted model.

A step is one reply and its action, and a run's last step submits. The model thinks for 250 ms a reply, which is
subtracted. The wait that a step adds also excludes the time that its command takes in a shell that is already open.
Exits with 1 if astra misses a goal, and with 2 if an agent could not be measured.
"""

import sys
from collections.abc import Callable
from contextlib import ExitStack, closing

from astra.sandbox.engine import images
from astra.sandbox.engine.client import Engine
from bench.race import agents, figures, install, trial
from bench.race.figures import LONG, MEMORY, SCRATCH, SHORT, STEP, WHOLE_STEP

NAMES = ("astra", "mini-docker", "mini-swerex")
GOALS = {STEP: 2, WHOLE_STEP: None, SHORT: 3, LONG: 3, MEMORY: 2, SCRATCH: None}


def main() -> int:
    parser = figures.parser_for("peers", __doc__, NAMES)
    parser.add_argument("--image", help="a base image with bash, python3 and glibc (default: astra's own)")
    options = parser.parse_args()
    with trial.exiting_on_failure(parser), ExitStack() as stack:
        engine = stack.enter_context(closing(Engine()))
        print("Installing the agents and building their image", file=sys.stderr)
        images.ensure(engine, options.image, figures.show_notice)
        image = install.image(options.image or images.default_name())
        makers: dict[str, Callable[[], agents.Agent]] = {
            "astra": lambda: agents.Astra(install.astra()),
            "mini-docker": lambda: agents.Mini(install.mini()),
            "mini-swerex": lambda: agents.MiniOnRex(
                install.mini(), stack.enter_context(agents.loopback_network(engine))
            ),
        }
        chosen = {name: makers[name]() for name in NAMES if name in options.agents}
        samples = figures.race(engine, image, chosen, GOALS, options.repeats)
    return int(figures.report(samples, GOALS))


if __name__ == "__main__":
    sys.exit(main())
