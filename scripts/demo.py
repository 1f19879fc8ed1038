"""Have astra fix a small bug in a real container."""

import subprocess
import sys
import tempfile
from pathlib import Path

from astra.agent.parse.actions import SENTINEL
from astra.frontends.evals.scripted_model import ScriptedServer, act
from astra.models.endpoint import NoKeyError, NoModelError, resolve
from astra.settings import Settings

TASK = "The median of an even number of values is wrong. Fix it."
PROJECT = {
    "pyproject.toml": '[tool.pytest.ini_options]\npythonpath = ["."]\n',
    "stats.py": "def median(values):\n    ordered = sorted(values)\n    return ordered[len(ordered) // 2]\n",
    "test_stats.py": (
        "from stats import median\n\n\ndef test_odd():\n    assert median([3, 1, 2]) == 2\n\n\n"
        "def test_even():\n    assert median([4, 1, 2, 3]) == 2.5\n"
    ),
}
EDIT = """astra-edit stats.py <<'EOF'
<<<<<<< SEARCH
    return ordered[len(ordered) // 2]
=======
    middle = len(ordered) // 2
    return (ordered[middle] + ordered[~middle]) / 2
>>>>>>> REPLACE
EOF"""
SCRIPT = [
    act("cat stats.py; pytest -q --tb=line", "First, the code and the failure."),
    act(EDIT, "It takes the upper of the two middle values, and should take their mean."),
    act(f"echo {SENTINEL}; echo 'The median now averages the two middle values.'", "That is the fix."),
]


def main() -> int:
    workspace = Path(tempfile.mkdtemp(prefix="astra-demo-"))
    for name, text in PROJECT.items():
        (workspace / name).write_text(text)
    command = [sys.executable, "-m", "astra", "sandbox", "-t", TASK, "-C", str(workspace)]
    try:
        settings = Settings.load(workspace, {})
        resolve(settings.model, settings.base_url, None, lambda _: None)
    except (NoModelError, NoKeyError):
        print("SCRIPTED DEMO. No model is set, so the replies were written in advance. The rest is real.\n", flush=True)
        with ScriptedServer(SCRIPT) as server:
            return subprocess.call([*command, "-m", "scripted", "--base-url", server.url])
    return subprocess.call(command)


if __name__ == "__main__":
    sys.exit(main())
