"""Settings: flags first, then a resumed session's, then ASTRA_* variables, then the config file."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from astra.base.config import config_path, read_config
from astra.base.effort import Effort
from astra.errors import UsageError

_YEAR = 365 * 86400
_DEFAULT_MAX_COST = 10


def _bytes(value: object) -> object:
    if not isinstance(value, str):
        return value
    if not (found := re.fullmatch(r"\s*(\d+(?:\.\d+)?) ?(?:([kmgt])i?)?b?\s*", value.lower())):
        raise ValueError("it should be a size such as 512m or 4g")
    return int(float(found[1]) * 1024 ** " kmgt".index(found[2] or " "))


def _at_least_16m(value: int) -> int:
    if value < 16 << 20:
        raise ValueError("it should be 16m or more")
    return value


def _user(value: str) -> str:
    if not re.fullmatch(r"\d{1,9}(:\d{1,9})?", value):
        raise ValueError("it should be a numeric UID or UID:GID, such as 1000:1000")
    return value


def _variable(value: str) -> str:
    if not re.match(r"[A-Za-z_]\w*(=|$)", value, re.ASCII):
        raise ValueError("it should be NAME or NAME=VALUE")
    return value


def parse_ports(entry: str) -> tuple[int, int | None]:
    """Return the sandbox's port of a `--publish` entry, and the host's if it names one."""
    found = re.fullmatch(r"(?:(\d{1,5}):)?(\d{1,5})", entry, re.ASCII)
    if not (found and all(0 < int(number) < 1 << 16 for number in found.groups() if number)):
        raise ValueError("it should be PORT or HOST_PORT:PORT, each from 1 to 65535, such as 3000 or 8080:3000")
    return int(found[2]), int(found[1]) if found[1] else None


def _published(value: object) -> list[str]:
    """Take ports as a list or as text, and as numbers too."""
    text = " ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    entries = list(dict.fromkeys(text.replace(",", " ").split()))
    if len({parse_ports(entry)[0] for entry in entries}) < len(entries):
        raise ValueError("it should name each port of the sandbox only once")
    return entries


Size = Annotated[int, BeforeValidator(_bytes), AfterValidator(_at_least_16m)]
Seconds = Annotated[float, Field(ge=0, le=_YEAR)]
Text = Annotated[str, Field(min_length=1)]
Lower = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
CommaSeparated = BeforeValidator(lambda value: value.replace(",", " ").split() if isinstance(value, str) else value)
OneOrMany = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)


class Settings(BaseModel):
    """Each field is the flag of the same name. The command reference says what they do."""

    model_config = ConfigDict(extra="forbid", frozen=True, validate_default=True)

    model: str | None = None
    base_url: str | None = None
    protocol: Annotated[Literal["text", "tools"], Lower] | None = None
    effort: Annotated[Effort, Lower] | None = None
    max_tokens: Annotated[int, Field(gt=0)] | None = None
    context_window: Annotated[int, Field(ge=1000)] | None = None
    auto: bool = False

    steps: Annotated[int, Field(ge=0)] = 250
    wall: Seconds = 0
    max_cost: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    timeout: Seconds = 60
    long_timeout: Seconds = 900
    max_output: Annotated[int, Field(ge=100, le=10_000_000)] = 16_000

    accept_edits: bool = False
    bell: bool = True
    """This one has no flag, and no session keeps it, as it is a matter of the user's taste."""
    yolo: bool = False
    plan: bool = False
    verify: Text | None = None
    no_verify: bool = False
    accept: Annotated[Literal["passed", "no-new-failures"], Lower] = "passed"

    image: Text | None = None
    memory: Size = 4 << 30
    cpus: Annotated[float, Field(ge=0.01, le=4096)] = 2
    pids: Annotated[int, Field(ge=32, le=4_000_000)] = 1024
    disk: Size = 20 << 30
    user: Annotated[str, BeforeValidator(str), AfterValidator(_user)] | None = None
    runtime: Text | None = None

    allow_host: Annotated[list[str], CommaSeparated] = []
    network: Annotated[Literal["allowlist", "public"], Lower] = "allowlist"
    publish: Annotated[list[str], BeforeValidator(_published)] = []
    setup: Text | None = None
    devcontainer: bool | None = None
    compose: bool | None = None
    mcp: bool | None = None
    """For these three, True counts only as a flag, since a stored consent would pass to files that have changed."""
    allow_install: bool = False
    own_skills: bool = True
    service: Annotated[list[Text], OneOrMany] = []
    env: Annotated[list[Annotated[str, AfterValidator(_variable)]], OneOrMany] = Field([], repr=False)
    expose: Annotated[list[Text], OneOrMany] = []
    on_copy: bool = False
    """This is `--copy`. pydantic has a method of that name, so the field cannot have it."""
    mount: bool = False

    @classmethod
    def load(cls, workspace: Path | None, flags: Mapping[str, Any], stored: Mapping[str, Any] | None = None) -> Self:
        """Merge the settings from all sources. `flags` has only those that were given. No workspace file is read."""
        config = _by_field(read_config())
        places = config.get("workspaces")
        local = (
            (v for k, v in places.items() if Path(k).expanduser().resolve() == workspace)
            if isinstance(places, dict)
            else ()
        )
        variables = _by_field(_astra_variables())
        layers = [config, *map(_by_field, local), variables, _by_field(stored), _by_field(flags)]
        try:
            return cls(**{name: value for layer in layers for name, value in layer.items() if name in cls.model_fields})
        except ValidationError as error:
            fault = error.errors()[0]
            field = str(fault["loc"][0])
            name = field.removeprefix("on_")
            origin = f"ASTRA_{name.upper()}" if field in variables else f'"{name}" in {config_path()}'
            origin = f"--{name.replace('_', '-')}" if field in layers[-1] else origin
            problem = fault["msg"].removeprefix("Value error, ").replace("Input", "it").replace("String", "it")
            raise UsageError(f"{origin} is not valid: {problem}.") from None

    @property
    def cost_limit(self) -> float:
        """The dollars that one task may cost, or 0 for no limit. `max_cost` is only what the user set."""
        return _DEFAULT_MAX_COST if self.max_cost is None else self.max_cost

    def action_timeout(self, asked: float | None, *, is_check: bool = False) -> float:
        """Return the seconds that an action gets, or 0 for no limit. `asked` is what the model asked for."""
        longest = max(self.timeout, self.long_timeout) if self.timeout and self.long_timeout else 0
        if asked:
            return min(asked, longest or _YEAR)
        return longest if is_check else self.timeout

    def to_store(self) -> dict[str, Any]:
        """Return the settings for a session to keep, without any `--env NAME=VALUE`.

        The value may be a secret, and the name alone would pass in the host's variable of that name.
        """
        return self.model_dump(exclude={"bell"}) | {"env": [entry for entry in self.env if "=" not in entry]}

    def variables(self) -> dict[str, str]:
        """What `--env` passes into the sandbox."""
        if unset := [entry for entry in self.env if "=" not in entry and entry not in os.environ]:
            raise UsageError(f"--env {unset[0]}: that variable is not set here. Export it, or give NAME=VALUE.")
        entries = (entry.partition("=") for entry in self.env)
        return {name: value if equals else os.environ[name] for name, equals, value in entries}


def _astra_variables() -> dict[str, str]:
    """Return the ASTRA_* variables that are not empty, by the rest of their names."""
    named = ((name.upper(), value) for name, value in os.environ.items() if value)
    return {name.removeprefix("ASTRA_"): value for name, value in named if name.startswith("ASTRA_")}


def _by_field(values: object) -> dict[str, Any]:
    items = values.items() if isinstance(values, Mapping) else ()
    named = ((name.strip().lower().replace("-", "_"), value) for name, value in items if value is not None)
    return {"on_copy" if name == "copy" else name: value for name, value in named}
