"""Telling the model where it is and how to work. Each sentence is given only in a run of which it is true."""

from collections.abc import Iterator, Sequence
from typing import Literal

from astra.agent.prompts import prompt
from astra.base.text import size
from astra.base.untrusted.checkout import find_checkout
from astra.messages import Message
from astra.project.checks.check import Check
from astra.sandbox.engine.limits import clamp
from astra.sandbox.exec import helpers
from astra.settings import Settings
from astra.workbench.workbench import Workbench

_MAX_CHECKS, _MAX_LABEL = 5, 200


def system_message(protocol: Literal["text", "tools"]) -> Message:
    """Word the role and the reply format. Nothing else that the model is told depends on the protocol."""
    return Message(role="system", content=prompt(f"system-{protocol}", helpers=helpers.GUIDE))


def working_rules(workbench: Workbench, checks: Sequence[Check], *, is_chat: bool, is_question: bool = False) -> str:
    settings, facts = workbench.settings, workbench.facts
    resources = clamp(workbench.engine, workbench.resources)
    lines = [
        _timeouts(settings, checks),
        _network(settings, is_chat),
        addresses(workbench, is_chat=is_chat),
        " ".join([_install(workbench, is_chat), *_services(settings), *workbench.notes]),
        _declared_services(workbench),
        *_workspace(workbench),
    ]
    sandbox = prompt(
        "sandbox",
        system=facts.system,
        user=facts.user,
        tools=", ".join(facts.tools),
        shell="bash" if "bash" in facts.tools else "POSIX sh",
        memory=size(resources.memory),
        cpus=f"{resources.cpus:g}",
        facts="\n".join(f"- {line}" for line in lines if line),
    )
    procedure = "question" if is_question else "plan" if settings.plan else "chat" if is_chat else "build"
    questions = f"\n{prompt('plan-with-user' if is_chat else 'plan-alone')}" if procedure == "plan" else ""
    return f"{sandbox}\n\n{prompt(f'procedure-{procedure}')}{questions}\n{_checks(workbench, checks)}".strip()


def addresses(workbench: Workbench, *, is_chat: bool) -> str:
    """Word which of the sandbox's ports the user can open. A batch's task has no user."""
    how = "after they type `/publish PORT`" if is_chat else "with `--publish PORT`"
    if published := [f"port {port} at {url}" for port, url in workbench.network.published.items()]:
        return f"The user can open {', '.join(published)}. Give them no other address: another port opens only {how}."
    return "" if workbench.session.state.scratch else f"The user can open a server here only {how}: give no URL for it."


def _timeouts(settings: Settings, checks: Sequence[Check]) -> str:
    usual, longest = settings.timeout, settings.action_timeout(None, is_check=True)
    if not usual:
        return ""
    if longest == usual:
        return f"An action is killed after {usual:g} s."
    most = f"up to {longest:g} s" if longest else "as long as it needs"
    check = " One that runs the project's check gets that unasked." if checks else ""
    return f"An action is killed after {usual:g} s, unless you ask for more: {most}.{check}"


def _checks(workbench: Workbench, checks: Sequence[Check]) -> str:
    settings, has_zone = workbench.settings, bool(workbench.session.state.time_zone)
    named = [
        f"`{check.label[:_MAX_LABEL]}`" + (f" in {check.folder[:_MAX_LABEL]}" if check.folder else "")
        for check in checks[:_MAX_CHECKS]
    ]
    named += [f"{len(checks) - _MAX_CHECKS} more"] if len(checks) > _MAX_CHECKS else []
    is_run = not (settings.no_verify or settings.plan)
    when = " If you have changed files, astra runs it when you finish, and tells you if it fails." if is_run else ""
    when += " That run lacks the TZ that puts your actions in the user's time zone." if is_run and has_zone else ""
    return f"The project's check is {', '.join(named)}.{when}" if checks else ""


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


def _declared_services(workbench: Workbench) -> str:
    if not (named := [f"{service.name} ({service.image})" for service in workbench.session.state.sandbox.services]):
        return ""
    return (
        f"These services of the Compose file are running: {', '.join(named)}. Reach each as localhost or by its name, "
        "on its own port or the published one. Their data is reset when the sandbox restarts."
    )


def _workspace(workbench: Workbench) -> Iterator[str]:
    settings, state = workbench.settings, workbench.session.state
    if state.scratch and not settings.on_copy:  # A batch task's repository lies in its image, and has no user.
        return
    if find_checkout(workbench.source):
        yield "The git repository has no remote, so you cannot fetch or push."
    if not (state.scratch or state.detached):
        yield "The user may edit files while you work."
    if workbench.hidden:
        yield "The user's untracked credentials, such as `.env`, look empty: leave those be."
    if not settings.mount:
        yield "Dependency and cache folders, such as node_modules, stay in the sandbox. Keep your work out of them."
    if not (settings.mount or settings.on_copy):
        yield "Changes to editor settings, other agents' settings and git hooks reach the user only if they approve."
