"""What is loaded by which point of a run's start. Imports take most of the time before the first request."""

import subprocess
import sys


def loaded_by(code):
    command = [sys.executable, "-c", f"{code}\nimport sys; print(*sys.modules)"]
    return set(subprocess.check_output(command, text=True).split())


def test_a_session_opens_and_its_map_starts_before_the_slow_libraries_load():
    loaded = loaded_by("from astra.cli import app, unattended; app.root_command('sandbox')")
    assert "astra.project.map.context" in loaded
    assert not loaded & {"docker", "httpx", "asyncio", "astra.cli.batch", "astra.cli.evals"}


def test_the_sandbox_starts_before_the_models_client_loads_and_without_the_features_that_it_does_not_use():
    loaded = loaded_by("import astra.cli.unattended, astra.runtime.run")
    assert "docker" in loaded
    assert not loaded & {"httpx", "genai_prices", "keyring", "asyncio", "yaml", "textual", "tree_sitter", "h11"}
    features = ("mcp", "bundles", "runtime.attempts", "workbench.landing", "project.skills", "project.containers")
    assert not loaded & {f"astra.{feature}" for feature in features}
