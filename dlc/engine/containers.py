"""Containers that live for the length of a `with` block."""

import contextlib
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import docker.errors
import docker.models.containers
import docker.types
import requests

from dlc.engine.client import Engine, engine_errors
from dlc.errors import Failed


class Container:
    def __init__(self, sdk: docker.models.containers.Container) -> None:
        self.sdk = sdk

    @property
    def state(self) -> Mapping[str, Any]:
        with engine_errors("inspect a container"):
            self.sdk.reload()
        return dict(self.sdk.attrs["State"])

    @property
    def running(self) -> bool:
        return bool(self.state["Running"])

    def host_port(self, port: int) -> int:
        """The loopback port that a published `port` got."""
        if not self.running or not (bindings := self.sdk.ports.get(f"{port}/tcp")):
            raise Failed(f"The container stopped with status {self.state['ExitCode']}:\n{self.logs()}")
        return int(bindings[0]["HostPort"])

    def logs(self) -> str:
        with engine_errors("read a container's log"):
            return self.sdk.logs().decode(errors="replace")

    def follow_logs(self) -> Iterator[str]:
        with engine_errors("read a container's log"):
            for chunk in self.sdk.logs(stream=True, follow=True):
                yield chunk.decode(errors="replace")

    def execute(self, command: Sequence[str], **options: Any) -> tuple[int, str]:
        with engine_errors(f"run {command[0]}"):
            status, output = self.sdk.exec_run(list(command), **options)
        assert status is not None and isinstance(output, bytes)
        return status, output.decode(errors="replace")

    def signal(self, name: str = "SIGTERM") -> None:
        with engine_errors("signal a container"):
            self.sdk.kill(name)

    def wait(self, timeout: float | None = None) -> int:
        """The exit status."""
        try:
            return int(self.sdk.wait(timeout=timeout)["StatusCode"])
        except requests.RequestException:
            raise Failed(f"The container was still running after {timeout} s.") from None


@contextmanager
def running(
    engine: Engine,
    image: str,
    command: Sequence[str] | None = None,
    *,
    env: Mapping[str, str] | None = None,
    mounts: Mapping[str, Path] | None = None,
    writable: Mapping[str, Path] | None = None,
    ports: Iterable[int] | Mapping[int, int] = (),
    **options: Any,
) -> Iterator[Container]:
    """Starts a container, and removes it afterwards whatever happens.

    `mounts` (read-only) and `writable` map paths inside to paths on the host. `ports` are published on loopback, at
    free ports unless a mapping names them. `options` go to the docker SDK's `containers.create`.
    """
    binds = [
        docker.types.Mount(inside, str(outside.resolve()), type="bind", read_only=read_only)
        for group, read_only in ((mounts, True), (writable, False))
        for inside, outside in (group or {}).items()
    ]
    published: Mapping[int, int | None] = ports if isinstance(ports, Mapping) else dict.fromkeys(ports)
    # Named in advance, so that it can be removed even if Ctrl-C comes before the engine's answer.
    name = f"dlc-{uuid.uuid4().hex[:12]}"
    try:
        with engine_errors(f"start {image}"):
            container = engine.sdk.containers.create(
                image,
                None if command is None else list(command),
                name=name,
                environment=dict(env or {}),
                mounts=binds + options.pop("extra_mounts", []),
                ports={f"{port}/tcp": _on_loopback(host) for port, host in published.items()},
                **options,
            )
            container.start()
        yield Container(container)
    finally:
        with contextlib.suppress(docker.errors.NotFound, requests.ConnectionError):
            engine.sdk.api.remove_container(name, force=True, v=True)


def _on_loopback(port: int | None) -> Any:
    return ("127.0.0.1", port)
