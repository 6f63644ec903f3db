"""A packed model as a tar stream. The same files always give the same bytes, so S3 and registries can skip them."""

import gzip
import tarfile
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath

from dlc import files
from dlc.errors import Failed
from dlc.progress import Update

ARCHIVE_NAME = "model.tar.gz"
_CHUNK_BYTES = 1 << 20
_FASTEST = 1  # weights hardly compress at any level


def tar_stream(members: Mapping[str, Path], update: Update) -> Iterator[bytes]:
    """World-readable regular files, owned by root: SageMaker cannot extract a link."""
    folders = {str(folder) for name in members for folder in PurePosixPath(name).parents} - {"."}
    for folder in sorted(folders):
        yield _header(folder, tarfile.DIRTYPE, 0o755, 0)
    for name, path in sorted(members.items()):
        size, done = path.stat().st_size, 0
        yield _header(name, tarfile.REGTYPE, 0o644, size)
        with path.open("rb") as file:
            while chunk := file.read(_CHUNK_BYTES):
                done += len(chunk)
                update(f"{name}, {how_far(done, size)}")
                yield chunk
        if done != size:
            raise Failed(f"{path} changed while it was read.", "Run the command again once it is complete.")
        if padding := -size % tarfile.BLOCKSIZE:
            yield bytes(padding)
    yield bytes(2 * tarfile.BLOCKSIZE)


def write_archive(members: Mapping[str, Path], out: Path, update: Update) -> None:
    with (
        files.replacing(out) as draft,
        draft.open("wb") as file,
        gzip.GzipFile("", "wb", _FASTEST, file, mtime=0) as compressed,
    ):
        compressed.writelines(tar_stream(members, update))


def how_far(done: int, size: int) -> str:
    return f"{done / 1e6:,.0f} of {size / 1e6:,.0f} MB"


def _header(name: str, kind: bytes, mode: int, size: int) -> bytes:
    member = tarfile.TarInfo(name)
    member.type, member.mode, member.size = kind, mode, size
    return member.tobuf(tarfile.PAX_FORMAT)
