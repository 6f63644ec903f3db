from argparse import ArgumentParser, Namespace
from pathlib import Path

from dlc import files
from dlc.build.locking import make_lock
from dlc.cli import options
from dlc.engine.client import Engine
from dlc.progress import Progress


def configure(parser: ArgumentParser) -> None:
    options.add_buildspec(parser)
    parser.add_argument("--out", metavar="FILE", type=Path, help="default: NAME.ARCHITECTURE.lock.json")


def run(args: Namespace) -> None:
    for plan in options.plans(args):
        lock = make_lock(Engine(), plan, Progress())
        path = args.out or Path(f"{plan.name}.{plan.platform.architecture}.lock.json")
        files.write_text(path, lock.text())
        print(f"Wrote {path}: {lock.base}, {len(lock.packages)} packages. Build from it with --lock {path}")
