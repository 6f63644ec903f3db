import pytest

from dlc.errors import Missing
from tests import programs


def test_a_program_on_the_path_is_not_installed_again():
    assert programs.debian("sh", "no-such-package").name == "sh"


def test_without_an_installer_the_program_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(Missing, match="frobnicate is not installed"):
        programs.debian("frobnicate", "frobnicator")
