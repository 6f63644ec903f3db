"""The peak memory of uploading a 2 GB model, beside boto3's own uploader. Run it with -s to see the figures."""

import logging
import os
import subprocess
import sys

import boto3
import pytest
from moto.server import ThreadedMotoServer

from tests.ggufs import write_gguf

MODEL_BYTES, BUDGET_BYTES = 2 * 10**9, 300 * 10**6
BOTO3 = "import sys, boto3; boto3.client('s3').upload_file(sys.argv[1], 'models', 'peer.gguf')"
# A child inherits its parent's peak, so a small process stands between moto's gigabytes and the one that is measured.
MEASURE = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=sys.stderr);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == 'darwin' else 1024))"
)


@pytest.fixture
def s3(monkeypatch, tmp_path):
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://{}:{}".format(*server.get_host_and_port()))
    monkeypatch.setenv("DLC_STATE_DIR", str(tmp_path / "state"))
    client = boto3.client("s3")
    client.create_bucket(Bucket="models")
    yield client
    server.stop()


def peak_bytes(*arguments):
    return int(subprocess.check_output([sys.executable, "-c", MEASURE, sys.executable, *arguments]))


def test_two_gigabytes_go_up_in_little_memory(s3, tmp_path):
    model = write_gguf(tmp_path / "model.gguf")
    os.truncate(model, MODEL_BYTES)
    ours = peak_bytes("-m", "dlc", "model", "pack", model, "--out", "s3://models/ours/")
    assert s3.head_object(Bucket="models", Key="ours/model.gguf")["ContentLength"] == MODEL_BYTES
    s3.delete_object(Bucket="models", Key="ours/model.gguf")
    peer = peak_bytes("-c", BOTO3, model)
    print(f"dlc {ours / 1e6:.0f} MB, boto3's upload_file {peer / 1e6:.0f} MB, ratio {ours / peer:.1f}")  # noqa: T201
    assert ours < BUDGET_BYTES
