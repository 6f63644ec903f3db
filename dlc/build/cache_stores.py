"""Where a shared compiler cache is kept: a folder, or a prefix in S3."""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from dlc import files
from dlc.errors import BadInput, Failed


@dataclass(frozen=True)
class FolderStore:
    folder: Path

    def __str__(self) -> str:
        return str(self.folder)

    def fetch(self, name: str, path: Path) -> bool:
        if found := (self.folder / name).exists():
            shutil.copyfile(self.folder / name, path)
        return found

    def put(self, name: str, path: Path) -> None:
        with files.replacing(self.folder / name) as draft:
            shutil.copyfile(path, draft)


@dataclass(frozen=True)
class S3Store:
    """Imports boto3 only on use: it takes longer to load than an unchanged build takes to finish."""

    bucket: str
    prefix: str

    def __str__(self) -> str:
        return f"s3://{self.bucket}/{self.prefix}"

    def fetch(self, name: str, path: Path) -> bool:
        from boto3.exceptions import Boto3Error
        from botocore.exceptions import ClientError

        from dlc.aws.session import Aws, aws_errors, error_code

        with aws_errors(f"read {self}{name}"):
            try:
                Aws().client("s3").download_file(self.bucket, self.prefix + name, str(path))
            except ClientError as error:
                if error_code(error) == "404":
                    return False
                raise
            except Boto3Error as error:
                raise Failed(f"Could not read {self}{name}: {error}") from None
        return True

    def put(self, name: str, path: Path) -> None:
        from dlc.aws.session import Aws, aws_errors

        with aws_errors(f"write {self}{name}"), path.open("rb") as file:
            Aws().client("s3").put_object(Bucket=self.bucket, Key=self.prefix + name, Body=file)


Store = FolderStore | S3Store


def store_at(location: str) -> Store:
    location = location.strip()
    if s3 := re.fullmatch(r"[sS]3://([a-z0-9][a-z0-9.-]+[a-z0-9])(?:/(.*))?", location):
        prefix = (s3[2] or "").strip("/")
        return S3Store(s3[1], f"{prefix}/" if prefix else "")
    if not location or "://" in location:
        raise BadInput("That is no place for a compiler cache.", "Give a folder, or s3://BUCKET/PREFIX.")
    return FolderStore(files.expand_home(location).absolute())
