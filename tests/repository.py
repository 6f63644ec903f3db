"""A scratch git repository with a local remote, as a team that uses dlc would have."""

import os
import shutil
import subprocess
from pathlib import Path

from dlc import paths
from dlc.config import developer, developer_edit

_CI_VARIABLES = ("GITHUB_", "CODEBUILD_", "CODEPIPELINE_", "GIT_", "BUILD_CONTEXT", "PR_NUMBER")
_ANCHORS = ("ACCOUNT_ID", "REGION", "VERSION")
_GIT_SETTINGS = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    **dict.fromkeys(("GIT_AUTHOR_NAME", "GIT_COMMITTER_NAME"), "Test"),
    **dict.fromkeys(("GIT_AUTHOR_EMAIL", "GIT_COMMITTER_EMAIL"), "test@example.com"),
}


def leave_ci(monkeypatch):
    """These tests may themselves run in CI, whose variables dlc would read."""
    for name in [name for name in os.environ if name.startswith(_CI_VARIABLES) or name in _ANCHORS]:
        monkeypatch.delenv(name)


class Repository:
    """Holds dlc's buildspecs and config, is on a new branch, and is the working folder."""

    def __init__(self, folder: Path, monkeypatch):
        self.path, self.remote = folder / "work", folder / "remote.git"
        shutil.copytree(paths.BUILDSPECS, self.path / "buildspecs")
        leave_ci(monkeypatch)
        for name, value in _GIT_SETTINGS.items():
            monkeypatch.setenv(name, value)
        monkeypatch.chdir(self.path)
        self.git("init", "--bare", "--template=", self.remote)
        self.git("init", "--initial-branch=main", "--template=")
        self.git("remote", "add", "origin", self.remote)
        self.commit({developer.FILE_NAME: developer_edit.template(), ".gitignore": "reports/\n"})
        self.git("push", "origin", "main")
        self.git("switch", "--create", "change")

    def git(self, *arguments) -> str:
        return subprocess.run(["git", *arguments], check=True, capture_output=True, text=True).stdout.strip()

    def write(self, texts):
        for name, text in texts.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_text(text)

    def commit(self, texts):
        self.write(texts)
        self.git("add", "--all")
        self.git("commit", "--message", "Change some files")

    def merge(self):
        """Makes all that is committed part of the main branch."""
        self.git("push", "origin", "HEAD:main")
