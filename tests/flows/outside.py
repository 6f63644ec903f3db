"""Shows that a program stays on this machine."""

import os
import socketserver
import threading
from contextlib import contextmanager

import pytest


@contextmanager
def forbidden():
    """Sends what Go programs address beyond loopback to a proxy that forwards nothing, and fails if anything came."""
    attempts = []

    class Refusal(socketserver.StreamRequestHandler):
        def handle(self):
            attempts.append(self.rfile.readline())

    with socketserver.TCPServer(("127.0.0.1", 0), Refusal) as proxy, pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            patch.delenv(name)
        for name in ("HTTP_PROXY", "HTTPS_PROXY"):
            patch.setenv(name, f"http://127.0.0.1:{proxy.server_address[1]}")
        patch.setenv("NO_PROXY", "127.0.0.1,localhost")
        threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield
        finally:
            proxy.shutdown()
    assert not attempts, f"tried to leave the machine: {attempts}"


def on_path(monkeypatch, *programs):
    monkeypatch.setenv("PATH", os.pathsep.join([*(str(program.parent) for program in programs), os.environ["PATH"]]))
