"""Checks, in a moment and before any compile, that our hooks still fit a llama.cpp source."""

import re
from pathlib import Path

from dlc import paths
from dlc.build import commands
from dlc.errors import Failed


def patches() -> list[Path]:
    return sorted([*paths.SERVER.glob("patches/*.patch"), *paths.TEMPLATES.glob("files/ggml/*.patch")])


def check_hooks(tree: Path) -> None:
    misfits = []
    for patch in patches():
        try:
            # With no repository in sight, git applies paths relative to the tree.
            commands.run("git", "apply", "--check", patch, cwd=tree, env={"GIT_DIR": "/nonexistent"})
        except Failed:
            files = re.findall(r"^\+\+\+ b/(\S+)", patch.read_text(), re.M)
            misfits.append(f"  the hook '{patch.stem}' does not fit {', '.join(files)}")
    if misfits:
        hint = "Use the pinned commit, or adapt those patches to this source."
        raise Failed("\n".join(["This llama.cpp cannot take our hooks:", *misfits]), hint)
