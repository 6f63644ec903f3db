"""What one step of a run leaves for the next."""

import os

import pytest

from dlc.ci.pipeline import _variable


@pytest.mark.parametrize("own", [None, "ml.c7i.xlarge"])
def test_the_jobs_own_instance_type_outlives_the_efa_step(monkeypatch, own):
    name = "DLC_TEST_INSTANCE_TYPE"
    monkeypatch.delenv(name, raising=False)
    if own:
        monkeypatch.setenv(name, own)
    with _variable(name, "ml.p5.48xlarge"):
        assert os.environ[name] == "ml.p5.48xlarge"
    assert os.environ.get(name) == own
