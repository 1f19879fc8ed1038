"""The flags that are settings, declared once for all the commands that take them."""

import inspect
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import wraps
from typing import Annotated, Any

import typer

Flags = dict[str, Any]
"""The settings that were given on the command line, by name."""

_Table = dict[str, tuple[Any, str, str, str]]

MODEL: _Table = {
    "model": (str, "-m --model", "NAME", "PROVIDER/MODEL, or a model of the gateway."),
    "base_url": (str, "--base-url", "URL", "A gateway that speaks OpenAI's or Anthropic's format."),
    "api_key": (str, "--api-key", "KEY", "The service's key. A variable keeps it out of the process list."),
    "protocol": (
        str,
        "--protocol",
        "text|tools",
        "How the model gives actions.  [default: tools for a hosted provider, else text]",
    ),
    "effort": (str, "--effort", "LEVEL", "How hard the model thinks: none, minimal, low, medium, high, xhigh or max."),
    "max_tokens": (int, "--max-tokens", "N", "The most tokens in one reply."),
    "context_window": (int, "--context-window", "N", "The model's window in tokens, where astra does not know it."),
    "auto": (bool, "--auto/--no-auto", "", "Let the Jev service choose a model for each request."),
}
LOOP: _Table = {
    "steps": (
        int,
        "-s --steps",
        "N",
        "The most replies in a task. 0 lifts any limit of steps, time or cost.  [default: 250]",
    ),
    "wall": (float, "-w --wall", "SECONDS", "The most time for a task."),
    "max_cost": (float, "--max-cost", "USD", "The most to spend on a task, where the price is known.  [default: 10]"),
    "timeout": (float, "--timeout", "SECONDS", "The most time for one action.  [default: 60]"),
    "long_timeout": (
        float,
        "--long-timeout",
        "SECONDS",
        "The most time for setup, installs, the check, and an action that asks for more.  [default: 900]",
    ),
    "max_output": (int, "--max-output", "N", "Characters of an action's output that the model sees.  [default: 16000]"),
    "accept_edits": (bool, "--accept-edits", "", "In a chat, edit files without asking, and ask before a command."),
    "yolo": (bool, "-y --yolo", "", "Run actions without asking. Unattended runs always do."),
    "plan": (
        bool,
        "--plan/--build",
        "",
        "--plan only plans, and changes no file. --build carries out the latest plan.",
    ),
    "verify": (str, "--verify", "CMD", "The project's check, instead of the one that astra finds."),
    "no_verify": (bool, "--no-verify", "", "Accept the work without a check."),
    "accept": (str, "--accept", "VERDICT", "With no-new-failures, exit 0 if every failure is old.  [default: passed]"),
}
SANDBOX: _Table = {
    "image": (str, "--image", "IMAGE", "Any image with a POSIX shell.  [default: astra's own]"),
    "memory": (str, "--memory", "SIZE", "The sandbox's memory.  [default: 4g]"),
    "cpus": (float, "--cpus", "N", "The sandbox's CPUs.  [default: 2]"),
    "pids": (int, "--pids", "N", "The sandbox's processes and threads.  [default: 1024]"),
    "disk": (str, "--disk", "SIZE", "How much the sandbox may add to the disk.  [default: 20g]"),
    "user": (str, "--user", "UID[:GID]", "Who runs the actions.  [default: you; for root, the workspace's owner]"),
    "runtime": (str, "--runtime", "NAME", "A container runtime, such as runsc or kata."),
    "allow_host": (list[str], "--allow-host", "HOST[:PORT]", "Let the sandbox reach this host. Repeatable."),
    "network": (
        str,
        "--network",
        "allowlist|public",
        "Only the allowed hosts, or any public one.  [default: allowlist]",
    ),
    "publish": (list[str], "--publish", "[HOST_PORT:]PORT", "Open this port of the sandbox at localhost. Repeatable."),
    "setup": (str, "--setup", "auto|none|CMD", "Fetch the project's dependencies first."),
    "allow_install": (bool, "--allow-install", "", "Let the agent ask for system packages."),
    "service": (list[str], "--service", "CMD", "Start a background job at every start and resume. Repeatable."),
    "env": (list[str], "--env", "NAME[=VALUE]", "Pass a variable to the sandbox. Repeatable."),
    "expose": (list[str], "--expose", "PATH", "Let the sandbox read this untracked credential. Repeatable."),
    "own_skills": (
        bool,
        "--own-skills/--no-own-skills",
        "",
        "Give the agent the skills in your home folder.  [default: on]",
    ),
    "copy": (bool, "--copy", "", "Keep all changes in the session's copy, until `astra apply`."),
    "mount": (bool, "--mount", "", "Mount the folder itself, if you trust it or it is too large to copy."),
}
DECLARED: _Table = {
    "devcontainer": (
        bool,
        "--devcontainer/--no-devcontainer",
        "",
        "Use the image, variables and create commands of devcontainer.json.",
    ),
    "compose": (bool, "--compose/--no-compose", "", "Run the Compose file's services beside the sandbox."),
    "mcp": (bool, "--mcp/--no-mcp", "", "--mcp adds the servers of .mcp.json. --no-mcp starts none, not even yours."),
}


def with_flags(*tables: _Table) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command these options. It gets those that were used as one argument, `flags`.

    A parameter that is a dataclass stands for its fields, so that commands can share other options too.
    """
    options = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[kind | None, typer.Option(*names.split(), metavar=value or None, help=text)],
        )
        for table in tables
        for name, (kind, names, value, text) in table.items()
    ]

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        own = [parameter for parameter in _parameters(command) if parameter.name != "flags"]
        groups: dict[str, Any] = {each.name: each.annotation for each in own if is_dataclass(each.annotation)}

        @wraps(command)
        def call(**given: Any) -> None:
            flags = {option.name: given.pop(option.name) for option in options}
            for name, group in groups.items():
                given[name] = group(**{field.name: given.pop(field.name) for field in fields(group)})
            command(flags={name: value for name, value in flags.items() if value not in (None, [])}, **given)

        shown = []
        for parameter in (*own, *options):
            shown += _parameters(parameter.annotation) if parameter.name in groups else [parameter]
        call.__signature__ = inspect.Signature(shown)  # type: ignore[attr-defined]
        call.__annotations__ = {parameter.name: parameter.annotation for parameter in shown}
        return call

    return decorate


def _parameters(function: Callable[..., object]) -> list[inspect.Parameter]:
    return list(inspect.signature(function).parameters.values())
