"""How each agent is started, and how a model has to answer it."""

import json
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from astra.frontends.evals.scripted_model import Line, act, whole
from astra.sandbox.engine.client import Engine
from bench.race.work import SUBMIT

TASK = "Raise the limits."


@dataclass(frozen=True)
class RunSetup:
    """The folders, model address and image of one run. All but the image are new for that run."""

    workspace: Path
    home: Path
    url: str
    image: str

    @property
    def label(self) -> str:
        """The Docker label on all that this run creates, by which clean-up finds it. The peers are told to set it."""
        return f"astra.home={self.home}"


class Agent(Protocol):
    @property
    def submits_by_action(self) -> bool:
        """Whether its last reply is a command too, which counts as a step."""

    def command(self, setup: RunSetup) -> list[str]: ...

    def environment(self, setup: RunSetup) -> dict[str, str]: ...

    def reply(self, command: str) -> Line: ...

    def closing(self) -> Line:
        """Return the reply that ends the run."""


class _SubmitsByAction(ABC):
    submits_by_action = True

    @abstractmethod
    def reply(self, command: str) -> Line: ...

    def closing(self) -> Line:
        return self.reply(SUBMIT)


@dataclass(frozen=True)
class Astra(_SubmitsByAction):
    program: Path

    def command(self, setup: RunSetup) -> list[str]:
        model = ["-m", "scripted", "--base-url", setup.url]
        sandbox = ["-C", str(setup.workspace), "--image", setup.image]
        return [str(self.program), "sandbox", "-t", TASK, "-s", "0", *model, *sandbox]

    def environment(self, setup: RunSetup) -> dict[str, str]:
        return {"ASTRA_HOME": str(setup.home), "ASTRA_GATEWAY_API_KEY": "scripted"}

    def reply(self, command: str) -> Line:
        return act(command)


@dataclass(frozen=True)
class Mini(_SubmitsByAction):
    """mini-swe-agent on its Docker environment, with its default prompts, model client and tool calls."""

    program: Path
    network: str = "none"

    def sandbox(self, setup: RunSetup) -> dict[str, object]:
        return {"environment_class": "docker", "run_args": ["--rm", *self.docker_options(setup)]}

    def docker_options(self, setup: RunSetup) -> list[str]:
        return ["--network", self.network, "--label", setup.label, "--volume", f"{setup.workspace}:/workspace"]

    def command(self, setup: RunSetup) -> list[str]:
        settings = {"image": setup.image, "cwd": "/workspace", **self.sandbox(setup)}
        options = [f"--config=environment.{name}={json.dumps(value)}" for name, value in settings.items()]
        unattended = ["--yolo", "--exit-immediately"]
        return [str(self.program), "-t", TASK, "-m", "openai/scripted", *unattended, "--config=mini.yaml", *options]

    def environment(self, setup: RunSetup) -> dict[str, str]:
        return {
            "MSWEA_GLOBAL_CONFIG_DIR": str(setup.home),
            "MSWEA_CONFIGURED": "true",
            "MSWEA_COST_TRACKING": "ignore_errors",  # The scripted model has no price.
            "OPENAI_BASE_URL": setup.url,
            "OPENAI_API_KEY": "scripted",
            # LiteLLM would otherwise download these tables.
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
            "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
        }

    def reply(self, command: str) -> Line:
        function = {"name": "bash", "arguments": json.dumps({"command": command})}
        call = {"id": f"call_{uuid.uuid4().hex}", "type": "function", "function": function}
        message = {"role": "assistant", "content": "Next step.", "tool_calls": [call]}
        choice = {"index": 0, "message": message, "finish_reason": "tool_calls"}
        usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
        return whole({"object": "chat.completion", "model": "scripted", "choices": [choice], "usage": usage})


class MiniOnRex(Mini):
    """mini-swe-agent on SWE-ReX, which needs a network to reach its server in the container."""

    def command(self, setup: RunSetup) -> list[str]:
        # The default task prompt fails here: it names the operating system, which this environment does not supply.
        return [*super().command(setup), "--config=agent.instance_template=Please solve this issue: {{task}}"]

    def sandbox(self, setup: RunSetup) -> dict[str, object]:
        deployment = {"pull": "never", "docker_args": self.docker_options(setup)}
        return {"environment_class": "swerex_docker", "deployment_extra_kwargs": deployment}


@contextmanager
def loopback_network(engine: Engine) -> Iterator[str]:
    """Create a Docker network that publishes ports on loopback only. SWE-ReX's would be on every interface."""
    name = f"astra-bench-{uuid.uuid4().hex[:8]}"
    network = engine.api.create_network(name, options={"com.docker.network.bridge.host_binding_ipv4": "127.0.0.1"})
    try:
        yield name
    finally:
        engine.api.remove_network(network["Id"])
