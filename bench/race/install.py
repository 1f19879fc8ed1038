"""Install the agents as their users would, each in an environment of its own, and build their common image."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
PROJECT = HERE.parents[1]
CACHE = PROJECT / ".cache" / "bench"
PINS = HERE / "requirements.txt"
IMAGE = "astra-bench:peers"


def astra() -> Path:
    """Install a wheel of the current checkout, and return the path of its `astra` command."""
    folder = _environment("astra")
    with tempfile.TemporaryDirectory() as wheels:
        _pip(folder, "wheel", "--no-deps", "--wheel-dir", wheels, PROJECT)
        (wheel,) = Path(wheels).iterdir()
        _pip(folder, "install", "--compile", "--force-reinstall", "--no-deps", wheel)  # The version may be unchanged.
        _pip(folder, "install", "--compile", wheel)
    return folder / "bin" / "astra"


def mini() -> Path:
    folder = _environment("peers")
    _pip(folder, "install", "--compile", "--requirement", PINS)
    return folder / "bin" / "mini"


def claude_code() -> Path:
    return _bundled("claude-agent-sdk==0.2.205", "claude_agent_sdk/_bundled/claude")


def codex() -> Path:
    return _bundled("openai-codex-cli-bin==0.173.0", "codex_cli_bin/bin/codex")


def _bundled(requirement: str, program: str) -> Path:
    """Return the path of a program that its maker ships inside a wheel."""
    folder = _environment("vendors")
    _pip(folder, "install", "--no-deps", requirement)
    return next(folder.glob(f"lib/*/site-packages/{program}"))


def image(base: str) -> str:
    """Build `base` plus SWE-ReX's server. The host fetches the wheels, so the build needs neither pip nor a network."""
    probe = "import platform, sys; print('%d.%d' % sys.version_info[:2], platform.machine())"
    python, machine = _run("docker", "run", "--rm", "--network=none", "--entrypoint=python3", base, "-c", probe).split()
    context = CACHE / f"image-{python}-{machine}"
    pins = context / PINS.name
    if not pins.exists() or pins.read_text() != PINS.read_text():
        target = [f"--python-version={python}", f"--platform=manylinux2014_{machine}", "--only-binary=:all:"]
        destination = ["--upgrade", "--no-compile", "--target", str(context / "packages")]
        _pip(_environment("peers"), "install", *target, *destination, "--constraint", PINS, "swe-rex")
        shutil.copy(PINS, pins)
    shutil.copy(HERE / "Dockerfile", context)
    _run("docker", "build", "--force-rm", "--network=none", "--build-arg", f"BASE={base}", "--tag", IMAGE, context)
    return IMAGE


def _environment(name: str) -> Path:
    folder = CACHE / name
    if not (folder / "bin" / "pip").exists():
        _run(sys.executable, "-m", "venv", folder)
    return folder


def _pip(environment: Path, *arguments: str | Path) -> None:
    _run(environment / "bin" / "python", "-m", "pip", "--quiet", *arguments)


def _run(*command: str | Path) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
