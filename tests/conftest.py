"""What every test of the repository can rely on: no real AWS account, no telemetry, and repeatable property tests."""

import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

UNIT_TESTS = Path(__file__).parent / "unit"

_OFFLINE = {
    "DLC_MIRRORS_ONLY": "1",
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "AWS_EC2_METADATA_DISABLED": "true",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "SAGEMAKER_TELEMETRY_OPT_OUT": "true",
    "DO_NOT_TRACK": "1",
}

settings.register_profile(
    "quick", max_examples=50, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("thorough", settings.get_profile("quick"), max_examples=5000, derandomize=False)
settings.load_profile("quick")


def pytest_configure():
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ.update(_OFFLINE)
    # A shell starts background jobs with Ctrl-C ignored, and the commands that tests interrupt would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def _private_folders(request, tmp_path_factory, monkeypatch):
    """A unit test starts with no records, and cannot touch the user's cache."""
    if request.path.is_relative_to(UNIT_TESTS):
        home = tmp_path_factory.mktemp("dlc")
        monkeypatch.setenv("DLC_STATE_DIR", str(home / "state"))
        monkeypatch.setenv("DLC_CACHE_DIR", str(home / "cache"))
