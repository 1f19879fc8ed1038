"""Telling the model where it is and how to work."""

from astra.agent.prompts import prompt
from astra.base.text import size
from astra.sandbox.engine.container import clamp
from astra.settings import Settings
from astra.workbench.workbench import Workbench


def system_message(settings: Settings) -> str:
    return prompt("system", format=prompt(f"format-{settings.protocol}"))


def working_rules(workbench: Workbench, *, is_chat: bool) -> str:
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
        network=_network(settings, is_chat),
        install=" ".join([_install(workbench, is_chat), *_services(settings), *workbench.notes]),
    )
    return f"{sandbox}\n\n{prompt('procedure-' + ('plan' if settings.plan else 'chat' if is_chat else 'build'))}"


def _network(settings: Settings, is_chat: bool) -> str:
    if settings.network == "public":
        return "Public hosts can be reached over HTTP and HTTPS, through the proxy that is set in the environment."
    allowed = f"Only these hosts can be reached: {', '.join(settings.allow_host)}." if settings.allow_host else ""
    asked = "The user is asked about each new host that you contact." if is_chat else ""
    return f"{allowed} {asked}".strip() or "There is no network."


def _install(workbench: Workbench, is_chat: bool) -> str:
    if workbench.may_install or is_chat:
        return "For system packages, give `astra-install NAME...` as the whole action."
    return "System packages cannot be installed."


def _services(settings: Settings) -> list[str]:
    started = enumerate(settings.service, 1)
    return [f"`{command}` runs in the background, logging to /tmp/astra-service-{n}.log." for n, command in started]
