"""Time astra beside Claude Code and Codex, each with its sandbox on, with a scripted model.

Each agent calls its own shell tool once a step, and ends with an answer in words. The model thinks for 250 ms a reply,
which is subtracted. The wait that a step adds also excludes the time that its command takes in a shell that is already
open. The agents and the model share a network namespace that has only loopback. It needs bubblewrap and socat.
Exits with 1 if astra misses a goal, and with 2 if an agent could not be measured.
"""

import argparse
import json
import subprocess
import sys
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from astra.sandbox.engine import images
from astra.sandbox.engine.client import Engine
from bench.race import figures, install, tool_callers, trial
from bench.race.agents import Agent
from bench.race.figures import LONG, MEMORY, SHORT, STEP, WHOLE_STEP

AGENTS: dict[str, tuple[Callable[[Path], Agent], Callable[[], Path]]] = {
    "astra": (tool_callers.Astra, install.astra),
    "claude-code": (tool_callers.ClaudeCode, install.claude_code),
    "codex": (tool_callers.Codex, install.codex),
}
GOALS = {STEP: 5, WHOLE_STEP: None, SHORT: 1, LONG: 3, MEMORY: None}


def main() -> int:
    parser = figures.parser_for("vendors", __doc__, list(AGENTS))
    parser.add_argument("--installed", type=json.loads, help=argparse.SUPPRESS)
    options = parser.parse_args()
    with trial.exiting_on_failure(parser), closing(Engine()) as engine:
        if not options.installed:
            print("Installing the agents", file=sys.stderr)
            images.ensure(engine, None, figures.show_notice)
            programs = {name: str(get()) for name, (_, get) in AGENTS.items() if name in options.agents}
            offline = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent", sys.executable]
            return subprocess.call(
                [*offline, "-m", "bench.vendors", *sys.argv[1:], "--installed", json.dumps(programs)]
            )
        agents = {name: AGENTS[name][0](Path(program)) for name, program in options.installed.items()}
        samples = figures.race(engine, images.default_name(), agents, GOALS, options.repeats)
    return int(figures.report(samples, GOALS))


if __name__ == "__main__":
    sys.exit(main())
