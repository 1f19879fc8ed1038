"""Runs one agent once, times it from outside, checks its work and cleans up after it."""

import argparse
import os
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from statistics import mean

import psutil
from docker.errors import APIError, DockerException

from astra.errors import AstraError
from astra.frontends.evals.scripted_model import Line, Request, ScriptedServer
from astra.sandbox.engine.client import Engine
from bench.race import work
from bench.race.agents import Agent, RunSetup

THINKING = 0.25
TIMEOUT = 180
"""Seconds after which a run, or its clean-up, counts as stuck."""


class TrialError(Exception):
    """The run failed or skipped work, so its times do not count."""


@contextmanager
def exiting_on_failure(parser: argparse.ArgumentParser) -> Iterator[None]:
    """Turn a failure into a message and exit code 2, since exit code 1 means that a goal was missed."""
    try:
        yield
    except TrialError as error:
        parser.exit(2, f"That run does not count: {error}\n")
    except (AstraError, DockerException, subprocess.CalledProcessError, FileNotFoundError) as error:
        parser.exit(2, f"The benchmark could not run: {error}\n")
    except KeyboardInterrupt:
        parser.exit(130)


@dataclass(frozen=True)
class Result:
    seconds: float
    """The time from start to exit, less the model's thinking."""
    waits: list[float]
    """The seconds from each reply to the request that follows it."""
    peak_bytes: int


class Model:
    """A scripted model that pauses before each reply, and records when it answered."""

    def __init__(self, replies: Sequence[Line]) -> None:
        self._replies = replies
        self.answered: list[float] = []

    def __call__(self, _: Request) -> Line:
        time.sleep(THINKING)
        self.answered.append(time.monotonic())
        return self._replies[len(self.answered) - 1]


def run(
    engine: Engine, image: str, agent: Agent, steps: Sequence[work.Step], *, measure_memory: bool = False
) -> Result:
    """Have `agent` do `steps` and submit. With `measure_memory`, ignore the times: polling takes processor time."""
    replies = [*(agent.reply(step.command) for step in steps), agent.closing()]
    model = Model(replies)
    with tempfile.TemporaryDirectory(prefix="astra-bench-") as name, ScriptedServer([model] * len(replies)) as server:
        folder = Path(name).resolve()
        setup, log = RunSetup(folder / "workspace", folder / "home", server.url, image), folder / "log"
        work.make_repository(setup.workspace)
        setup.home.mkdir(mode=0o700)
        os.sync()  # Otherwise an agent that flushes its own files would wait for these too.
        start = time.monotonic()
        with running(engine, agent, setup, log, setup.workspace) as process:
            peak = _peak_memory(process) if measure_memory else 0
            status = process.wait()
            elapsed = time.monotonic() - start
        observations = [*map(_observation, server.requests[1:])]
        if faults := [f"it exited with {status}"] if status else work.faults(steps, observations, setup.workspace):
            raise TrialError(f"{'; '.join(faults[:3])}. Its last output:\n{log.read_text(errors='replace')[-2000:]}")
    asked = [request.time for request in server.requests]
    thought = sum(model.answered) - sum(asked)
    return Result(elapsed - thought, [b - a for a, b in zip(model.answered, asked[1:], strict=False)], peak)


def _observation(request: Request) -> str:
    """Return what a request says after the model's last reply."""
    entries = reversed(request.json.get("messages") or request.json["input"])
    return str([*takewhile(lambda entry: entry.get("role") != "assistant" and "arguments" not in entry, entries)])


def bare_seconds(image: str, steps: Sequence[work.Step]) -> float:
    """Return the mean time that the commands take with no agent, measured inside one bash in a container."""
    timed = (
        f"sleep {THINKING}; a=$EPOCHREALTIME; {{ {step.command}; }} >/dev/null; echo $a $EPOCHREALTIME"
        for step in steps
    )
    with tempfile.TemporaryDirectory(prefix="astra-bench-") as name:
        work.make_repository(Path(name))
        command = ["docker", "run", "--rm", "--network=none", "-v", f"{name}:/w", "-w", "/w", image, "bash", "-c"]
        lines = subprocess.check_output([*command, "\n".join(timed)], text=True).splitlines()
    return mean(float(end) - float(start) for start, end in map(str.split, lines))


@contextmanager
def running(
    engine: Engine, agent: Agent, setup: RunSetup, log: Path, folder: Path, timeout: float = TIMEOUT
) -> Iterator[subprocess.Popen[bytes]]:
    """Start the agent in `folder`, kill it after `timeout` seconds, and clean up after it when the block ends."""
    # Only what finds the engine is passed on: no keys, proxies or Python switches.
    inherited = {k: v for k, v in os.environ.items() if k in ("PATH", "HOME", "LANG") or k.startswith("DOCKER_")}
    with log.open("wb") as output:
        process = subprocess.Popen(
            agent.command(setup),
            env=inherited | agent.environment(setup),
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    watchdog = threading.Timer(timeout, process.kill)  # A timeout on wait() would poll, and blur the exit by 50 ms.
    watchdog.start()
    try:
        yield process
    finally:
        watchdog.cancel()
        process.kill()
        process.wait()
        _clean_up(engine, setup.label, process.pid)


def _peak_memory(process: subprocess.Popen[bytes]) -> int:
    """Poll until the process exits, and return its tree's peak resident memory. Containers are not counted."""
    root, peak = psutil.Process(process.pid), 0
    while process.poll() is None:
        with suppress(psutil.Error):
            # This is a set, because between vfork and exec a child reports its parent's memory as its own.
            sizes = {member.memory_info() for member in (root, *root.children(recursive=True))}
            peak = max(peak, sum(size.rss for size in sizes))
        time.sleep(0.01)
    return peak


def _clean_up(engine: Engine, label: str, session: int) -> None:
    """Remove the run's containers, images and volumes. The peers leave theirs running, which is not timed."""
    deadline = time.monotonic() + TIMEOUT
    while (containers := engine.api.containers(all=True, filters={"label": label})) or _alive(session):
        if time.monotonic() > deadline:
            raise TrialError(f"it left a container labelled {label}, or a process in session {session}.")
        for container in containers:
            with suppress(APIError):  # The engine may be removing it already.
                engine.api.remove_container(container["Id"], force=True, v=True)
        time.sleep(0.05)
    for snapshot in engine.api.images(quiet=True, filters={"label": label}):
        engine.api.remove_image(snapshot, force=True)
    for volume in engine.api.volumes(filters={"label": label})["Volumes"] or []:
        engine.api.remove_volume(volume["Name"])


def _alive(session: int) -> bool:
    for pid in psutil.pids():
        with suppress(OSError, psutil.Error):
            if os.getsid(pid) == session and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                return True
    return False
