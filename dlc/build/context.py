"""The build context: exactly the files that a Dockerfile may copy."""

import hashlib
import os
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from dlc import files, paths
from dlc.build.source import Source

# What CMake reads. The rest of llama.cpp is docs, samples and 100 MB of test vocabularies.
COMPILED_PARTS = (
    *("CMakeLists.txt", "LICENSE", "cmake", "common", "ggml", "include"),
    *("licenses", "scripts", "src", "tools", "ui", "vendor"),
)
_IGNORED = {".git", "__pycache__", "node_modules"}


@dataclass(frozen=True)
class Context:
    dockerfile: str
    entries: Mapping[str, Path]
    """Files and folders, by their path in the context."""
    source: Source | None = None
    source_parts: tuple[str, ...] = COMPILED_PARTS
    texts: Mapping[str, str] = field(default_factory=dict)
    """Files made for this build, by name."""

    def digest(self) -> str:
        digest = hashlib.sha256("\0".join([self.dockerfile, *map(repr, self.texts.items())]).encode())
        fixed_id = self.source.fixed_id if self.source else None
        digest.update(repr((fixed_id, self.source_parts)).encode())
        for name, path in _files_of(self.entries if fixed_id else self._all_entries()):
            digest.update(f"{name}\0{_mode_of(path)}\0{files.sha256_of(path)}\0".encode())
        return digest.hexdigest()

    def write(self, folder: Path) -> None:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        for name, text in {"Dockerfile": self.dockerfile, **self.texts}.items():
            (folder / name).write_text(text, encoding="utf-8")
            (folder / name).chmod(0o644)
        for name, path in _files_of(self._all_entries()):
            copy = folder / name
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy)
            copy.chmod(_mode_of(path))

    def _all_entries(self) -> dict[str, Path]:
        tree = self.source.tree if self.source else None
        return {**self.entries, **{f"llama.cpp/{part}": tree / part for part in self.source_parts if tree}}


def template_files() -> dict[str, Path]:
    return {"files": paths.TEMPLATES / "files"}


def native_files(*folders: Path) -> dict[str, Path]:
    """Folders of our C++, without their unit tests, which no image needs."""
    parts = (path for folder in folders for path in sorted(folder.iterdir()))
    return {f"{path.parent.name}/{path.name}": path for path in parts if path.name != "tests"}


def _mode_of(path: Path) -> int:
    """BuildKit's cache is keyed on modes too, and those differ between a checkout and a wheel."""
    return 0o755 if os.access(path, os.X_OK) or path.suffix == ".sh" else 0o644


def _files_of(entries: Mapping[str, Path]) -> Iterator[tuple[str, Path]]:
    for name, path in entries.items():
        if path.is_dir():
            children = (child for child in sorted(path.iterdir()) if child.name not in _IGNORED)
            yield from _files_of({f"{name}/{child.name}": child for child in children})
        elif path.is_file():
            yield name, path
