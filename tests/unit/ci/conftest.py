import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from dlc.cli import main
from tests.repository import Repository, leave_ci


@pytest.fixture(autouse=True)
def _outside_ci(monkeypatch, tmp_path):
    leave_ci(monkeypatch)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("platform.machine", lambda: "x86_64")


@pytest.fixture
def repository(tmp_path, monkeypatch):
    return Repository(tmp_path, monkeypatch)


@pytest.fixture(scope="session")
def sample():
    return lambda name: (Path(__file__).parent / "samples" / name).read_text()


@pytest.fixture
def dlc(capsys):
    def run(*arguments, status=0):
        actual = main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        assert actual == status, err
        return SimpleNamespace(out=out, err=err, json=json.loads(out) if "--json" in arguments and out else None)

    return run
