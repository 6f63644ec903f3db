"""What was built, verified, published and deployed: one versioned JSON file for each record."""

import json
from pathlib import Path
from typing import ClassVar, Self
from urllib.parse import quote

from pydantic import BaseModel, ConfigDict

from dlc import files, paths
from dlc.errors import BadInput


class Record(BaseModel):
    """A subclass names its `kind`, which is its folder, and raises `FORMAT` when its fields change meaning."""

    model_config = ConfigDict(frozen=True, extra="allow")

    kind: ClassVar[str]
    FORMAT: ClassVar[int] = 1

    def save(self, key: str) -> None:
        document = {"format": self.FORMAT, **self.model_dump(mode="json")}
        files.write_text(self._path(key), json.dumps(document, indent=2) + "\n")

    @classmethod
    def load(cls, key: str) -> Self | None:
        path = cls._path(key)
        return cls._read(path) if path.exists() else None

    @classmethod
    def load_all(cls) -> list[Self]:
        return [cls._read(path) for path in sorted((paths.state_dir() / cls.kind).glob("*.json"))]

    @classmethod
    def delete(cls, key: str) -> None:
        cls._path(key).unlink(missing_ok=True)

    @classmethod
    def _path(cls, key: str) -> Path:
        return paths.state_dir() / cls.kind / f"{quote(key, safe='')}.json"

    @classmethod
    def _read(cls, path: Path) -> Self:
        try:
            document = dict(json.loads(path.read_bytes()))
            if (version := document.pop("format")) > cls.FORMAT:
                raise BadInput(f"{path} has format {version}, and this dlc reads up to {cls.FORMAT}.", "Upgrade dlc.")
            return cls.model_validate(document)
        except (ValueError, KeyError, TypeError):
            raise BadInput(f"The record {path} is damaged.", "Restore it, or delete it to start afresh.") from None


class Build(Record):
    """Keyed by the digest of a build's inputs, so that the same inputs are not built twice."""

    kind = "builds"

    image_id: str
    gzipped_bytes: int


class Verification(Record):
    """Keyed by image id. Holds the latest outcome of each suite that ran against that image."""

    kind = "verifications"

    passed: tuple[str, ...] = ()
    failed: tuple[str, ...] = ()
