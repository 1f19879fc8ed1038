"""A chat's current state, worded for the footer and for /status."""

from dataclasses import dataclass
from typing import Literal, Self

from astra.agent.approval.modes import Mode
from astra.base.text import counted
from astra.frontends.chat.active_session import ActiveSession


@dataclass(frozen=True)
class ChatStatus:
    model: str
    mode: str
    context: str
    cost: str
    sandbox: Literal["starting", "ready", "stopped"]
    network: str
    badges: tuple[str, ...]

    @classmethod
    def of(cls, active: ActiveSession) -> Self:
        """Read the status without blocking. Any thread may call this."""
        settings, info, run, starting = active.settings, active.session.info, active.run, active.starting
        used, hosts = info.tokens.last_context, len(settings.allow_host)
        switches = {"AUTO": settings.auto, "JEV": bool(run and any(vars(run.jev.switches).values()))}
        mode, approval = Mode.of(settings), Mode.for_approval(settings)
        is_up = starting and not (starting.done() and starting.exception())
        return cls(
            model=(settings.auto and info.model) or active.endpoint.name,
            mode=mode.label + (f" + {approval.label}" if approval not in (mode, Mode.ASK) else ""),
            context=f"{used / active.window:.0%}" if active.window else f"{used / 1000:.1f}k" if used else "0",
            cost=str(info.cost) if info.n_calls else "$0",
            sandbox="stopped" if not is_up else "ready" if starting and starting.done() else "starting",
            network="public" if settings.network == "public" else counted(hosts, "host") if hosts else "ask",
            badges=tuple(name for name, on in switches.items() if on),
        )
