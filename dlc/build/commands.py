"""Runs the host's own tools: git, pip, mmdebstrap."""

import os
import re
import subprocess
from collections.abc import Mapping
from pathlib import Path

from dlc.errors import Failed, Missing


def run(*command: str | Path, env: Mapping[str, str] | None = None, cwd: Path | None = None) -> str:
    """Returns what the command printed; raises Failed with the end of its error output."""
    try:
        result = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            env={**os.environ, **(env or {})},
            cwd=cwd,
            check=False,
        )
    except FileNotFoundError:
        raise Missing(f"{command[0]} is not installed.", f"Install {command[0]}; `make setup` does so.") from None
    if result.returncode == 0:
        return result.stdout.strip()
    reason = re.sub(r"://[^/\s@]+@", "://***@", "\n".join(result.stderr.strip().splitlines()[-12:]))
    if "No space left on device" in reason:
        raise Missing("The disk is full.", "Free some space, or point DLC_CACHE_DIR at a larger disk.")
    raise Failed(reason or f"{command[0]} ended with status {result.returncode}.")
