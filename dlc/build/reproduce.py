"""Compares two builds of one image, layer by layer."""

import hashlib
import json
import tarfile
from collections.abc import Iterator
from pathlib import Path

from dlc import files, paths
from dlc.engine.client import Engine
from dlc.errors import Failed

_SHOWN_FILES = 20


def require_same_layers(engine: Engine, first: str, second: str) -> tuple[str, ...]:
    """Returns the layers' digests, or raises Failed with the files that differ."""
    layers = engine.require_image(first).layers
    if layers == engine.require_image(second).layers:
        return layers
    with files.scratch_folder(paths.cache_dir()) as scratch:
        ours, theirs = (dict(_entries(engine, image, scratch / "image.tar")) for image in (first, second))
    names = sorted(name for name in ours | theirs if ours.get(name) != theirs.get(name))
    shown = names[:_SHOWN_FILES] + ([f"and {len(names) - _SHOWN_FILES} more"] if names[_SHOWN_FILES:] else [])
    hint = f"The images are {first[7:19]} and {second[7:19]}. Without --lock, a package may have changed between them."
    raise Failed("\n  ".join(["The two builds have different layers:", *shown]), hint)


def _entries(engine: Engine, image: str, archive: Path) -> Iterator[tuple[str, tuple[object, ...]]]:
    engine.save(image, archive)
    with tarfile.open(archive) as saved:
        manifest = saved.extractfile("manifest.json")
        assert manifest
        for number, name in enumerate(json.load(manifest)[0]["Layers"], 1):
            with tarfile.open(fileobj=saved.extractfile(name)) as layer:
                for entry in layer:
                    content = layer.extractfile(entry) if entry.isfile() else None
                    digest = content and hashlib.sha256(content.read()).digest()
                    facts = (digest, entry.mode, entry.uid, entry.gid, entry.mtime, entry.linkname)
                    yield f"layer {number}: /{entry.name}", facts
