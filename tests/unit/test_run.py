"""What `dlc run` refuses before it needs an engine, and how it reads sizes."""

import socket
from argparse import ArgumentParser

import pytest

from dlc.cli import main, run

COMMAND = ["--image", "some:tag", "--model", "model.gguf"]


def parse(*arguments):
    parser = ArgumentParser()
    run.configure(parser)
    return parser.parse_args([*COMMAND, *arguments])


@pytest.mark.parametrize("size", ["1536", "1536m", " 1536 MiB ", "1.5g", "1.5GB", "1.5Gi"])
def test_sizes_are_read_as_people_write_them(size):
    assert parse("--memory", size).memory == 1536 << 20


@pytest.mark.parametrize(
    ("option", "value"),
    [("--memory", "2"), ("--memory", "lots"), ("--cpus", "0"), ("--cpus", "nan"), ("--port", "65536"), ("--port", "²")],
)
def test_a_bad_value_is_named(option, value, capsys):
    with pytest.raises(SystemExit, match="2"):
        parse(option, value)
    assert f"{option}: '{value}' is not" in capsys.readouterr().err


def test_a_port_in_use_is_refused_before_any_download(capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert main(["run", *COMMAND, "--port", str(port)]) == 3
    assert f"Port {port} is in use" in capsys.readouterr().err
