"""Checks of the machine. Each returns what it found, or raises Missing with the fix."""

from collections.abc import Callable

from dlc.engine import buildkit
from dlc.engine.client import Engine
from dlc.engine.resources import GIB, compile_jobs, free_disk_bytes
from dlc.errors import Missing
from dlc.plan.targets import TARGETS

_CPU = TARGETS["cpu"]
_LEAST_MEMORY_GIB = 2


def _engine() -> str:
    info = Engine().info
    return f"Docker {info['ServerVersion']} on {info['OSType']}/{info['Architecture']}"


def _buildkit() -> str:
    return buildkit.find_client().description


def _disk() -> str:
    free = free_disk_bytes(Engine())
    if free is None:
        return "not measured: the engine's disk is not on this machine"
    if free < _CPU.disk_gib * GIB:
        raise Missing(f"{free / GIB:.1f} GiB free.", f"Free {_CPU.disk_gib} GiB; see `docker system df`.")
    return f"{free / GIB:.0f} GiB free"


def _memory() -> str:
    info = Engine().info
    memory = info["MemTotal"]
    if memory < _LEAST_MEMORY_GIB * GIB:
        raise Missing(f"{memory / GIB:.1f} GiB.", f"Give the engine at least {_LEAST_MEMORY_GIB} GiB.")
    return f"{memory / GIB:.0f} GiB, for {compile_jobs(info['NCPU'], memory, _CPU.memory_per_job_gib)} compile jobs"


CHECKS: dict[str, Callable[[], str]] = {"engine": _engine, "BuildKit": _buildkit, "disk": _disk, "memory": _memory}
