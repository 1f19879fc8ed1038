"""The limits that a container asks for, and those that it really has. What an engine says of itself may be wrong."""

import posixpath
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from astra.errors import SandboxError
from astra.events import Emit, Notice
from astra.sandbox.engine.client import Engine
from astra.sandbox.spec import Resources

if TYPE_CHECKING:
    from astra.sandbox.engine.container import Container
    from astra.sandbox.exec.shell import Shell

_FILES = (
    *("memory.max", "cpu.max", "pids.max"),
    *("memory/memory.limit_in_bytes", "cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us", "pids/pids.max"),
)
# On cgroup v2 without a namespace of its own, a container sees the whole tree, and has to find its place in it.
_READ = f"""(cd /sys/fs/cgroup || exit 0
while IFS=: read -r id _ own; do [ "$id" != 0 ] || [ ! -e ".$own/cgroup.procs" ] || cd ".$own"; done </proc/self/cgroup
for file in {" ".join(_FILES)}; do read -r value <$file && echo "$file $value"; done; :) 2>/dev/null"""
_ROUNDING = 1.01


def clamp(engine: Engine, wanted: Resources) -> Resources:
    """Lower the memory and CPU limits to what the engine's machine has."""
    memory = min(wanted.memory, engine.info.get("MemTotal") or wanted.memory)
    return Resources(memory, min(wanted.cpus, engine.info.get("NCPU") or wanted.cpus), wanted.pids, wanted.disk)


def to_request(engine: Engine, wanted: Resources) -> dict[str, int]:
    """Return the limits in the engine's format, without those for which it would refuse the container."""
    resources = clamp(engine, wanted)
    limits = {
        "memory": {"Memory": resources.memory, "MemorySwap": resources.memory},
        "cpu": {"NanoCpus": int(resources.cpus * 1e9)},
        "pids": {"PidsLimit": resources.pids},
    }
    return {key: value for name in limits.keys() & engine.controllers for key, value in limits[name].items()}


def unenforced(container: "Container", wanted: Resources, root_shell: "Shell") -> list[str]:
    """Name the limits that a running container's cgroup files do not show."""
    if not container.has_own_kernel:
        files = root_shell.call("eval", _READ).decode(errors="replace")
    elif not (files := _read_on_the_host(container)):
        return []
    return missing_from(files, clamp(container.engine, wanted))


def _read_on_the_host(container: "Container") -> str:
    """Read the limits around a runtime's own kernel, whose files show none. That works only for a local engine."""
    if not (container.engine.is_local and (details := container.inspect())):
        return ""
    lines = []
    with suppress(OSError):
        for row in Path(f"/proc/{details['State']['Pid']}/cgroup").read_text().splitlines():
            _, controllers, own = row.split(":", 2)
            for file in _FILES:
                controller, name = posixpath.split(file)
                path = Path(f"/sys/fs/cgroup/{controller}{own}/{name}")
                if controller in controllers.split(",") and path.exists():
                    lines.append(f"{file} {path.read_text()}")
    return "".join(lines)


def missing_from(files: str, wanted: Resources) -> list[str]:
    """`files` has a line for each cgroup file, with its name and its content. No limit reads `max` or -1."""
    rows = [line.split() for line in files.splitlines()]
    numbers = {row[0]: [int(word) for word in row[1:]] for row in rows if row and all(map(str.isdecimal, row[1:]))}
    memory = numbers.get("memory.max") or numbers.get("memory/memory.limit_in_bytes")
    pids = numbers.get("pids.max") or numbers.get("pids/pids.max")
    cpu = numbers.get("cpu.max") or numbers.get("cpu/cpu.cfs_quota_us", []) + numbers.get("cpu/cpu.cfs_period_us", [])
    holds = {
        "memory": memory and memory[0] <= wanted.memory * _ROUNDING,
        "CPU": len(cpu) == 2 and cpu[0] <= cpu[1] * wanted.cpus * _ROUNDING,
        "process": pids and pids[0] <= wanted.pids,
    }
    return [limit for limit, is_held in holds.items() if not is_held]


def explain(engine: Engine, lacking: list[str]) -> str:
    remedy = " A rootless engine needs cgroup v2, with those controllers delegated." if engine.has("rootless") else ""
    names = " or ".join(filter(None, [", ".join(lacking[:-1]), lacking[-1]]))
    return f"The sandbox has no {names} limit, as this engine or runtime applies none.{remedy}"


def warn_if_unenforced(container: "Container", wanted: Resources, root_shell: "Shell", emit: Emit) -> None:
    with suppress(SandboxError):  # The container has stopped already.
        if lacking := unenforced(container, wanted, root_shell):
            emit(Notice(explain(container.engine, lacking), "warning"))
