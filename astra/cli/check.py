"""`astra check`."""

import json
from typing import TYPE_CHECKING

import typer

from astra.cli.common import AsJson, ask, has_terminal, show
from astra.cli.options import DECLARED, LOOP, SANDBOX, Flags, with_flags
from astra.cli.sandbox import Workspace
from astra.frontends.console.ci_commands import escape_ci_commands_in_output

if TYPE_CHECKING:
    from astra.runtime.check import ProjectChecks

_EXIT_CODES = {"failed": 4, "blocked": 4, "unchecked": 5, "passed": 0}
_OUTCOMES = {"passed": "Passed", "failed": "Failed", "blocked": "Could not start"}
_NOT_FOR_A_CHECK = ("publish", "copy", "mount", "own_skills", "mcp")


@with_flags(
    {name: LOOP[name] for name in ("verify", "long_timeout")},
    {name: row for name, row in (SANDBOX | DECLARED).items() if name not in _NOT_FOR_A_CHECK},
)
def check(flags: Flags, cwd: Workspace = None, as_json: AsJson = False) -> None:
    """Set the project up and run its check, with no model. Your folder stays as it is."""
    from astra.base.signals import interruptible
    from astra.frontends.console.progress import Progress
    from astra.runtime.check import check_project

    escape_ci_commands_in_output()
    progress = Progress(quiet=as_json)

    def confirm(question: str) -> bool:
        progress.stop_spinner()
        return ask(question, default=True)

    with interruptible() as cancel:
        try:
            found = check_project(flags, cwd, progress, cancel, confirm if has_terminal() else None)
        finally:
            progress.stop_spinner()
    states: set[str] = {outcome.state for _, outcome in found.outcomes} or {"unchecked"}
    state = next(state for state in _EXIT_CODES if state in states)
    advice = _advice(found, state)
    show(_as_json(found, state, advice) if as_json else _as_text(found, advice))
    raise typer.Exit(_EXIT_CODES[state])


def _advice(found: "ProjectChecks", state: str) -> list[str]:
    if state == "unchecked":
        return ["astra found no check in this project. Name one: astra check --verify 'COMMAND'"]
    advice = []
    if state != "passed":
        advice += [f"The sandbox was refused {host}. To allow it: {flag}" for host, flag in found.blocked_hosts.items()]
        advice.append(
            "If the setup missed something, give your own: --setup 'COMMAND', or --image IMAGE"
            if found.has_setup
            else "To fetch what the project needs: astra check --setup auto"
        )
    if any(check.kind != "custom" for check, _ in found.outcomes):
        advice.append("If this is not how the project is tested: astra check --verify 'COMMAND'")
    return advice


def _as_text(found: "ProjectChecks", advice: list[str]) -> str:
    lines = []
    for check, outcome in found.outcomes:
        lines += [f"{_OUTCOMES[outcome.state]}: {check.plain_command}", f"  Chosen from {check.evidence}"]
        lines += [f"  {line}" for line in outcome.summary.splitlines()]
    return "\n".join([*lines, *advice])


def _as_json(found: "ProjectChecks", state: str, advice: list[str]) -> str:
    checks = [
        {
            "kind": check.kind,
            "command": check.label,
            "folder": check.folder,
            "evidence": check.evidence,
            "state": outcome.state,
            "failures": outcome.failing,
            "detail": outcome.summary,
        }
        for check, outcome in found.outcomes
    ]
    return json.dumps({"state": state, "exit_code": _EXIT_CODES[state], "checks": checks, "advice": advice}, indent=2)
