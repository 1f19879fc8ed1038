"""A client for Jev, TypeSafe's decision service. It only advises: if it is off, unsure or failing, it gives None."""

import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, Any, Literal, Self, cast

from astra.base.config import config_path, read_config
from astra.cancel import Cancel
from astra.errors import AstraError, UsageError
from astra.events import Emit, Notice
from astra.models.addresses import join
from astra.models.endpoint import Endpoint, NoKeyError, provider_endpoint
from astra.models.lenient_json import encode, get, number, parse
from astra.models.providers import JEV
from astra.models.routing import metadata

if TYPE_CHECKING:
    from astra.models.transport import Transport

Route = Literal["conversation", "answer", "build", "plan"]
Risk = Literal["low", "medium", "high"]
Recovery = Literal["repair", "broaden", "escalate"]
Tier = Literal["fast", "balanced", "strong"]

MIN_CONFIDENCE = 0.85
_FAILURES_ALLOWED = 3
_GREETING = r"(hi|hello|hey|thanks|thank you|good (morning|afternoon|evening))( there| astra)?[.! ]*"


@dataclass(frozen=True)
class Switches:
    """The kinds of advice that the user has turned on under `jev` in the config file."""

    routing: bool = False
    safety: bool = False
    recovery: bool = False
    autonomy: bool = False

    @classmethod
    def from_config(cls) -> Self:
        given = read_config().get("jev") or {}
        names = [field.name for field in fields(cls)]
        if not isinstance(given, dict) or not all(name in names and isinstance(on, bool) for name, on in given.items()):
            raise UsageError(f'"jev" in {config_path()} must be an object of true or false for: {", ".join(names)}.')
        return cls(**given)


class Jev:
    """Connects only when it is first asked. Its methods raise nothing but `cancel.reason`."""

    def __init__(self, switches: Switches, emit: Emit, timeout: float = 2) -> None:
        self.switches = switches
        self._emit = emit
        self._timeout = timeout
        self._transport: Transport | None = None
        self._failures = 0
        self._last_exchange: tuple[bytes, dict[str, str]] = (b"", {})

    def route(self, request: str, cancel: Cancel) -> Route | None:
        """Classify what kind of turn a message calls for. Do not call this once the user has asked for a plan."""
        if not self.switches.routing:
            return None
        if re.fullmatch(_GREETING, request.strip(), re.IGNORECASE):
            return "conversation"
        answers = self._ask({"message": metadata.request(request)}, cancel, "interaction_intent", "task_route")
        intent = answers.get("interaction_intent")
        return cast(Route | None, intent if intent in ("conversation", "answer") else answers.get("task_route"))

    def risk(self, task: str, command: str, cancel: Cancel) -> Risk | None:
        """Rate a command's risk. The rating is shown in the approval prompt, and decides nothing."""
        return self._risk(task, command, cancel) if self.switches.safety else None

    def approves(self, task: str, check: str, cancel: Cancel) -> Literal[True] | None:
        """Return True if a discovered check may run without a prompt, because its risk is low."""
        return True if self.switches.autonomy and self._risk(task, check, cancel) == "low" else None

    def recovery(self, check: str, changed: Sequence[str], failing: Sequence[str], cancel: Cancel) -> Recovery | None:
        """Advise what to do about a failed check, given the changed paths and the paths that its failures name."""
        if not self.switches.recovery:
            return None
        state = {
            "check": metadata.command(check),
            "changed": metadata.paths(changed),
            "failing": metadata.paths(failing),
        }
        return cast(Recovery | None, self._ask(state, cancel, "verification_recovery").get("verification_recovery"))

    def tier(self, request: str, cancel: Cancel) -> Tier | None:
        """Rate how capable a model the request needs. This has no switch, since only `--auto` asks it."""
        answers = self._ask({"request": metadata.request(request)}, cancel, "coding_model_tier")
        return cast(Tier | None, answers.get("coding_model_tier"))

    def close(self) -> None:
        if self._transport:
            self._transport.close()

    def _risk(self, task: str, command: str, cancel: Cancel) -> Risk | None:
        outline = metadata.command(command)
        risk = self._ask({"task": metadata.request(task), "command": outline}, cancel, "action_risk").get("action_risk")
        # A low rating does not count if part of the command was withheld, since the harm could be in that part.
        return None if risk == "low" and outline != command.strip() else cast(Risk | None, risk)

    def _ask(self, state: dict[str, Any], cancel: Cancel, *names: str) -> dict[str, str]:
        """Ask the named questions about `state`. Returns the answers that are valid and confident, by question."""
        questions = {name: {"type": "choice"} | _questions()[name] for name in names}
        body = encode({"model": JEV.default_model, "state": state, "questions": questions})
        if body != self._last_exchange[0]:  # Safety and autonomy ask the same question, one after the other.
            answers = get(dict, self._send(body, cancel), "answers")
            confident = [name for name in names if MIN_CONFIDENCE <= (number(answers, name, "confidence") or 0) <= 1]
            labels = {name: get(str, answers, name, "choice") for name in confident}
            self._last_exchange = (
                body,
                {name: label for name, label in labels.items() if label in questions[name]["criteria"]},
            )
        return self._last_exchange[1]

    def _send(self, body: bytes, cancel: Cancel) -> Any:
        """Send one request. The first failure in a row is shown as a warning, and every failure returns None."""
        from astra.models.failures import ErrorResponse
        from astra.models.transport import Transport

        if self._failures >= _FAILURES_ALLOWED:
            return None  # A service that is down must not add its timeout to every step.
        try:
            self._transport = self._transport or Transport(_endpoint())
            url = join(self._transport.endpoint.base_url, "/systemone")
            answer = parse(self._transport.fetch(url, body, cancel, self._timeout))
        except (AstraError, ErrorResponse) as error:
            cancel.check()
            if not self._failures:
                reason = error.to_error(_endpoint()) if isinstance(error, ErrorResponse) else error
                self._emit(Notice(f"Going on without Jev. {reason}", "warning"))
            self._failures += 1
            return None
        self._failures = 0
        return answer


def _endpoint() -> Endpoint:
    endpoint = provider_endpoint(JEV)
    if endpoint.lacks_key:
        raise NoKeyError(endpoint)
    return endpoint


@cache
def _questions() -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath("questions.toml").read_text("utf-8"))
