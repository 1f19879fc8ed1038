"""Telling the model where it is and how to work."""

from astra.agent.prompts import prompt
from astra.base.text import size
from astra.sandbox.engine.container import clamp
from astra.settings import Settings
from astra.workbench.workbench import Workbench


def system_message(settings: Settings) -> str:
    return prompt("system", format=prompt(f"format-{settings.protocol}"))


def ground_rules(workbench: Workbench, *, converses: bool) -> str:
    settings, facts = workbench.settings, workbench.facts
    resources = clamp(workbench.engine, workbench.resources)
    sandbox = prompt(
        "sandbox",
        system=facts.system,
        user=facts.user,
        tools=", ".join(facts.tools),
        shell="bash" if "bash" in facts.tools else "POSIX sh",
        timeout=f"An action is killed after {settings.timeout:g} s." if settings.timeout else "",
        memory=size(resources.memory),
        cpus=f"{resources.cpus:g}",
        network=_network(settings, converses),
        install=" ".join([_install(workbench, converses), *_services(settings), *workbench.notes]),
    )
    return f"{sandbox}\n\n{prompt('procedure-' + ('plan' if settings.plan else 'chat' if converses else 'build'))}"


def _network(settings: Settings, converses: bool) -> str:
    if settings.network == "public":
        return "Public hosts can be reached over HTTP and HTTPS, through the proxy that is set in the environment."
    allowed = f"Only these hosts can be reached: {', '.join(settings.allow_host)}." if settings.allow_host else ""
    asked = "The user is asked about each new host that you contact." if converses else ""
    return f"{allowed} {asked}".strip() or "There is no network."


def _install(workbench: Workbench, converses: bool) -> str:
    if workbench.may_install or converses:
        return "For system packages, give `astra-install NAME...` as the whole action."
    return "System packages cannot be installed."


def _services(settings: Settings) -> list[str]:
    started = enumerate(settings.service, 1)
    return [f"`{command}` runs in the background, logging to /tmp/astra-service-{n}.log." for n, command in started]
