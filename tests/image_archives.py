"""Images in the form that `docker save` writes and `docker load` reads, made without an engine."""

import gzip
import hashlib
import io
import json
import tarfile
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

import docker.errors

DEBIAN = {
    "usr/lib/os-release": 'PRETTY_NAME="Debian 13"\nID=debian\nVERSION_ID="13"\nVERSION_CODENAME=trixie\n',
    "etc/debian_version": "13.1\n",
    "var/lib/dpkg/status": (
        "Package: libc6\nStatus: install ok installed\nArchitecture: amd64\nSource: glibc\nVersion: 2.41-12\n"
        "Description: GNU C Library\n Version: a line of prose\n .\n More.\n\n"
        "Package: libssl3t64\nStatus: install ok installed\nArchitecture: amd64\nSource: openssl (3.5.1-1)\n"
        "Version: 3.5.1-1+b2\n\n"
    ),
}


@dataclass(frozen=True)
class File:
    content: bytes | str = b""
    mode: int = 0o644
    link: str | None = None
    attributes: dict = field(default_factory=dict)


DEBIAN["etc/os-release"] = File(link="../usr/lib/os-release")


def tar(members):
    """`members` maps a path to a File, or to its content."""
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        for name, member in members.items():
            file = member if isinstance(member, File) else File(member)
            content = file.content.encode() if isinstance(file.content, str) else file.content
            info = tarfile.TarInfo(name)
            info.mode, info.size, info.pax_headers = file.mode, len(content), file.attributes
            if file.link:
                info.type, info.linkname = tarfile.SYMTYPE, file.link
            archive.addfile(info, io.BytesIO(content))
    return buffer.getvalue()


def image_archive(*layers, settings=None, commands=(), architecture="amd64", gzipped=False):
    """A layer is what `tar` takes, or what it returns. `commands` are the history of the first layers."""
    packed = [layer if isinstance(layer, bytes) else tar(layer) for layer in layers]
    config = {
        "architecture": architecture,
        "os": "linux",
        "created": "2026-01-02T03:04:05.123456789Z",
        "config": settings or {},
        "history": [{"created_by": dict(enumerate(commands)).get(index, "COPY")} for index in range(len(packed))],
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}" for layer in packed]},
    }
    stored = {f"{index}.tar": gzip.compress(layer) if gzipped else layer for index, layer in enumerate(packed)}
    manifest = [{"Config": "config.json", "Layers": list(stored)}]
    return tar({**stored, "config.json": json.dumps(config), "manifest.json": json.dumps(manifest)})


@contextmanager
def loaded(engine, archive):
    """The image's id, for as long as the engine has it."""
    (image,) = engine.sdk.images.load(archive)
    try:
        yield image.id
    finally:
        with suppress(docker.errors.NotFound):
            engine.sdk.api.remove_image(image.id, force=True)
