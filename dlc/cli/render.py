from argparse import ArgumentParser, Namespace
from collections.abc import Mapping
from pathlib import Path

from dlc import files, paths
from dlc.build.render import buildspec_schema, dockerfiles
from dlc.config import loader
from dlc.errors import BadInput, Failed
from dlc.models import tools

FOLDER = Path("dockerfiles")
SCHEMA = Path("buildspecs/buildspec.schema.json")
_BANNER = b"# Rendered by `dlc render`"


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--buildspec", metavar="FILE", help="only this one; by default, all under buildspecs/")
    parser.add_argument("--check", action="store_true", help="write nothing, and fail if a file is out of date")


def run(args: Namespace) -> None:
    wanted = _files_of(loader.find(args.buildspec)) if args.buildspec else all_files(Path())
    if not (stale := _stale(wanted)):
        print(f"{len(wanted)} files are up to date.")
    elif args.check:
        raise Failed(f"Out of date: {', '.join(map(str, stale))}.", "Run `dlc render`, and commit the result.")
    else:
        write(wanted)


def all_files(root: Path) -> Mapping[Path, str | None]:
    """The text of each rendered file under `root`; None for one whose buildspec is gone."""
    home = root / SCHEMA.parent
    buildspecs = sorted((home if home.is_dir() else paths.BUILDSPECS).glob("*.y*ml"))
    wanted = {root / FOLDER / name: text for name, text in (dockerfiles(buildspecs) | tools.dockerfiles()).items()}
    if home.is_dir():
        wanted[root / SCHEMA] = buildspec_schema()
    ours = (path for path in sorted((root / FOLDER).glob("*.Dockerfile")) if _BANNER in path.read_bytes())
    return {**dict.fromkeys(ours), **wanted}


def write(wanted: Mapping[Path, str | None]) -> None:
    for path in _stale(wanted):
        if (text := wanted[path]) is None:
            path.unlink()
            print(f"Removed {path}")
        else:
            files.write_text(path, text)
            print(f"Wrote {path}")


def _files_of(buildspec: Path) -> Mapping[Path, str | None]:
    if rendered := dockerfiles([buildspec]):
        return {FOLDER / name: text for name, text in rendered.items()}
    raise BadInput(f"{buildspec} has its own Dockerfile, so there is nothing to render.", "Use `dlc build`.")


def _stale(wanted: Mapping[Path, str | None]) -> list[Path]:
    return [path for path, text in wanted.items() if not path.is_file() or files.read_text(path) != text]
