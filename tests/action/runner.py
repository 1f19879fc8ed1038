"""Imitates as much of a GitHub runner as the action needs."""

import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
HOSTILE = (
    "::add-mask::x\n \t::stop-commands::y\nsee ##[error]z ##vso[task.complete]\n"
    "status=Forged\nchanged<<EOF\n'\"; touch canary; $(touch canary) `touch canary` ${{ secrets.KEY }}\n"
)


def commands_in(log):
    """Return the lines that a runner would take for workflow commands."""
    lines = re.split(r"\r\n?|\n", log)
    return [line for line in lines if line.lstrip().startswith("::") or "##[" in line or "##vso[" in line]


@dataclass
class Step:
    code: int
    log: str
    outputs: dict
    summary: str


class Runner:
    """Runs the shell of action.yml as a runner does. The steps that use other actions are left to the test."""

    def __init__(self, workspace, temp):
        self.workspace, self.temp, self.env, self.process = workspace, temp, {}, None
        temp.mkdir()

    def use_this_python(self):
        (self.temp / "astra-venv").symlink_to(sys.prefix)

    def step(self, name, **inputs):
        (step,) = (step for step in ACTION["runs"]["steps"] if step.get("id") == name)
        assert inputs.keys() <= ACTION["inputs"].keys()
        context = {
            f"inputs.{key}": inputs.get(key, about.get("default", "")) for key, about in ACTION["inputs"].items()
        }
        context |= {"runner.temp": self.temp, "steps.python.outputs.python-path": sys.executable}

        def expand(text):
            return re.sub(r"\$\{\{ (\S+) \}\}", lambda found: str(context[found[1]]), text)

        script, outputs, summary = (self.temp / name for name in ("step.sh", "outputs", "summary"))
        for path, text in {script: expand(step["run"]), outputs: "", summary: ""}.items():
            path.write_text(text)
        given = {"GITHUB_OUTPUT": outputs, "GITHUB_STEP_SUMMARY": summary, "GITHUB_ACTION_PATH": ROOT}
        given |= {"GITHUB_WORKSPACE": self.workspace, "RUNNER_TEMP": self.temp, "GITHUB_ACTIONS": "true", "CI": "true"}
        with subprocess.Popen(
            ["bash", "--noprofile", "--norc", "-e", "-o", "pipefail", script],
            cwd=expand(step.get("working-directory", str(self.workspace))),
            env=os.environ | given | self.env | {key: expand(value) for key, value in step["env"].items()},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as self.process:
            log = self.process.communicate(timeout=600)[0]
        lines = [line.split("=", 1) for line in outputs.read_text().splitlines()]
        assert len(dict(lines)) == len(lines)
        assert "Traceback" not in log, log
        return Step(self.process.returncode, log, dict(lines), summary.read_text())
