"""Takes the place of `subprocess` in llama.cpp's test utilities, so that each server they start is a container."""

import os
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import pytest

from dlc.errors import DlcError, Failed
from dlc.models.samples import gguf_in

# The sample model that stands in for each of theirs.
STAND_INS = {
    "ggml-org-dev/test-model-stories260K": "chat",
    "ggml-org-dev/stories15M": "split",
    "ggml-org-dev/bert-bge-small-GGUF": "embedding",
    "ggml-org-dev/jina-reranker-v1-tiny-en-GGUF": "rerank",
}


class Processes:
    TimeoutExpired = subprocess.TimeoutExpired

    def __init__(self, serve, models, shared, inherited):
        self.serve, self.models, self.shared, self.inherited = serve, models, shared, inherited

    def Popen(self, command, env, stdout, **_):
        flags = list(command[1:])
        repository, _ = _take(flags, "--hf-repo"), _take(flags, "--hf-file")
        if repository not in STAND_INS or "--hf-repo-draft" in flags:
            pytest.skip("no sample model stands in for the one that it needs")
        if "--tools" in flags or _value(flags, "--host") not in ("127.0.0.1", "127.0.0.1,::1"):
            pytest.skip("it turns on the shell tools, or listens beyond loopback")
        _make_context_per_request(flags)
        folder = getattr(self.models, STAND_INS[repository])
        server = self.serve(
            folder,
            *("--model", f"/opt/ml/model/{gguf_in(folder).name}", *flags),
            env={name: value for name, value in env.items() if self.inherited.get(name) != value}
            | {"DLC_KEEP_ROOT": "1"},
            writable={str(path): path for path in self.shared},
            working_dir=str(Path.cwd()),
            user=f"{os.getuid()}:{os.getgid()}",
            network_mode="host",
            ready=False,
        )
        return Process(server.container, None if stdout is sys.stdout else stdout)


class Process:
    def __init__(self, container, log):
        self.container, self.pid, self.returncode = container, container.sdk.name, None
        self._copier = threading.Thread(target=self._copy_log, args=(log,), daemon=True)
        self._copier.start()

    def poll(self):
        state = self.container.state
        self.returncode = None if state["Running"] else state["ExitCode"]
        return self.returncode

    def terminate(self):
        with suppress(DlcError):  # it has already exited
            self.container.signal()

    def kill(self):
        with suppress(DlcError):
            self.container.signal("SIGKILL")

    def wait(self, timeout):
        try:
            self.returncode = self.container.wait(timeout * 10)  # theirs allows for a process, not a container
        except Failed:
            raise subprocess.TimeoutExpired(self.pid, timeout) from None
        self._copier.join()
        return self.returncode

    def _copy_log(self, log):
        for text in self.container.follow_logs() if log else ():
            log.write(text)
            log.flush()


def _make_context_per_request(flags):
    """Their --ctx-size is divided among the slots, and ours is what each slot gets."""
    context, slots = _value(flags, "--ctx-size"), _value(flags, "--parallel")
    if context and slots and "--kv-unified" not in flags:
        flags[flags.index("--ctx-size") + 1] = str(int(context) // int(slots))


def _value(flags, name):
    return flags[flags.index(name) + 1] if name in flags else None


def _take(flags, name):
    if (value := _value(flags, name)) is not None:
        del flags[flags.index(name) : flags.index(name) + 2]
    return value
