from argparse import ArgumentParser, Namespace

from dlc.engine.doctor import CHECKS
from dlc.errors import Missing


def configure(parser: ArgumentParser) -> None:
    """It takes no options."""


def run(args: Namespace) -> None:
    failed = []
    for name, check in CHECKS.items():
        try:
            print(f"ok    {name:<9} {check()}")
        except Missing as problem:
            failed.append(name)
            print(f"FAIL  {name:<9} {problem.message} {problem.hint}")
    if failed:
        raise Missing(f"This machine is not ready: {', '.join(failed)}.")
