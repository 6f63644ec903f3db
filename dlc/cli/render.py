from argparse import ArgumentParser, Namespace
from pathlib import Path

from dlc import files, paths
from dlc.build.render import buildspec_schema, dockerfiles
from dlc.config import loader
from dlc.errors import Failed

FOLDER = Path("dockerfiles")
SCHEMA = Path("buildspecs/buildspec.schema.json")


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--buildspec", metavar="FILE", help="only this one; by default, all under buildspecs/")
    parser.add_argument("--check", action="store_true", help="write nothing, and fail if a file is out of date")


def run(args: Namespace) -> None:
    home = SCHEMA.parent if SCHEMA.parent.is_dir() else paths.BUILDSPECS
    buildspecs = [loader.find(args.buildspec)] if args.buildspec else sorted(home.glob("*.yml"))
    wanted = {FOLDER / name: text for name, text in dockerfiles(buildspecs).items()}
    if not args.buildspec and SCHEMA.parent.is_dir():
        wanted[SCHEMA] = buildspec_schema()
    stale = [path for path, text in wanted.items() if not path.is_file() or files.read_text(path) != text]
    if args.check and stale:
        raise Failed(f"Out of date: {', '.join(map(str, stale))}.", "Run `dlc render`, and commit the result.")
    for path in stale:
        files.write_text(path, wanted[path])
        print(f"Wrote {path}")
    if not stale:
        print(f"{len(wanted)} files are up to date.")
