"""Runs the commands of the shipped job files in the working folder, as GitHub Actions and CodeBuild would.

Installing is left out: `make test` has just run the same scripts/setup.sh.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[1]
WORKFLOWS = ROOT / ".github/workflows"
CODEBUILD = ROOT / ".codebuild"


def read(path):
    return yaml.safe_load(path.read_text())


def github_step(workflow, job_id, step_id, expressions=None, status=0):
    """`expressions` gives the value of each `${{ }}` in the step's variables. One that it lacks is empty."""
    job = read(WORKFLOWS / workflow)["jobs"][job_id]
    step = next(step for step in job["steps"] if step.get("id") == step_id)
    variables = {
        name: re.sub(r"\$\{\{ (.*?) \}\}", lambda match: str((expressions or {}).get(match[1], "")), text)
        for name, text in step.get("env", {}).items()
    }
    return _bash(step["run"], variables, status)


def codebuild_task(identifier, status=0):
    spec = read(CODEBUILD / "buildspec.yml")
    task = next(task for task in spec["batch"]["build-list"] if task["identifier"] == identifier)
    commands = (read(ROOT / task["buildspec"]) if "buildspec" in task else spec)["phases"]["build"]["commands"]
    return _bash("\n".join(commands), task["env"].get("variables", {}), status)


def _bash(script, variables, status):
    environment = os.environ | variables | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", script]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == status, result.stdout + result.stderr
    return result
