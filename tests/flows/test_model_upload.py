"""`dlc model pack` to moto's S3."""

import io
import tarfile

import botocore.exceptions
import pytest

from dlc.aws import s3
from dlc.aws.session import Aws
from dlc.errors import Missing
from dlc.models.bucket import facts_in_s3, pack_and_upload
from dlc.models.metadata import ModelFacts
from dlc.progress import Progress
from tests.ggufs import write_gguf, write_projector

BUCKET, PREFIX = "models", "s3://models/tiny"
THREE_PARTS = 2 * s3.PART_BYTES + 4096
LOST_CONNECTION = botocore.exceptions.EndpointConnectionError(endpoint_url="S3")


class Bucket:
    def __init__(self, client):
        self.client = client
        client.create_bucket(Bucket=BUCKET)

    @property
    def objects(self):
        keys = [item["Key"] for item in self.client.list_objects_v2(Bucket=BUCKET).get("Contents", ())]
        return {key: self.client.get_object(Bucket=BUCKET, Key=key)["Body"].read() for key in keys}

    @property
    def unfinished(self):
        return self.client.list_multipart_uploads(Bucket=BUCKET).get("Uploads", [])


@pytest.fixture
def bucket(aws, state):
    return Bucket(aws.client("s3"))


@pytest.fixture
def large(tmp_path, monkeypatch):
    monkeypatch.setattr(s3, "PARALLEL_PARTS", 1)  # so that a test can say which part fails
    return write_gguf(tmp_path / "large.gguf", size=THREE_PARTS)


@pytest.fixture
def small(tmp_path):
    return write_gguf(tmp_path / "small.gguf")


def parts_sent(aws):
    return [request["PartNumber"] for request in aws.sent("UploadPart")]


def test_links_become_plain_objects_and_go_up_once(dlc, aws, bucket, tmp_path):
    (folder := tmp_path / "snapshot").mkdir()
    (folder / "m.gguf").symlink_to(write_gguf(tmp_path / "blob", size=THREE_PARTS))
    write_projector(folder / "mmproj.gguf")
    assert dlc("model", "pack", folder, "--out", PREFIX, "--json").json["out"] == f"{PREFIX}/"
    assert bucket.objects == {f"tiny/{path.name}": path.read_bytes() for path in folder.iterdir()}
    assert sorted(parts_sent(aws)) == [1, 2, 3]

    aws.calls.clear()
    assert "was there already" in dlc("model", "pack", folder, "--out", f"{PREFIX}//").err
    assert aws.changes == []

    write_projector(folder / "mmproj.gguf", seed=1)  # the same size
    dlc("model", "pack", folder, "--out", PREFIX)
    assert aws.changes == ["PutObject"]
    assert bucket.objects["tiny/mmproj.gguf"] == (folder / "mmproj.gguf").read_bytes()


def test_a_broken_upload_resumes(dlc, aws, bucket, large):
    aws.fail("UploadPart", LOST_CONNECTION, after=2)
    assert "resumes the upload" in dlc("model", "pack", large, "--out", PREFIX, status=3).err
    assert bucket.objects == {}
    aws.calls.clear()
    dlc("model", "pack", large, "--out", PREFIX)
    assert parts_sent(aws) == [3]
    assert (bucket.objects, bucket.unfinished) == ({"tiny/large.gguf": large.read_bytes()}, [])


@pytest.mark.parametrize("meanwhile", ["the file changes", "the parts expire"])
def test_parts_that_cannot_be_used_are_sent_again(dlc, aws, bucket, large, meanwhile):
    aws.fail("UploadPart", LOST_CONNECTION, after=2)
    dlc("model", "pack", large, "--out", PREFIX, status=3)
    if meanwhile == "the file changes":
        write_gguf(large, size=THREE_PARTS, seed=1)
    else:
        (upload,) = bucket.unfinished
        bucket.client.abort_multipart_upload(Bucket=BUCKET, Key=upload["Key"], UploadId=upload["UploadId"])
    aws.calls.clear()
    dlc("model", "pack", large, "--out", PREFIX)
    assert parts_sent(aws) == [1, 2, 3]
    assert (bucket.objects, bucket.unfinished) == ({"tiny/large.gguf": large.read_bytes()}, [])


def test_ctrl_c_leaves_no_parts_to_pay_for(dlc, aws, bucket, large):
    aws.fail("UploadPart", KeyboardInterrupt(), after=1)
    dlc("model", "pack", large, "--out", PREFIX, status=130)
    assert parts_sent(aws)[:2] == [1, 2]
    assert (bucket.objects, bucket.unfinished) == ({}, [])


def test_a_file_that_changes_meanwhile_never_becomes_an_object(dlc, aws, bucket, large):
    aws.stand_ins["UploadPart"] = lambda _, send: large.touch() or send()
    assert "changed during its upload" in dlc("model", "pack", large, "--out", PREFIX, status=1).err
    assert (bucket.objects, bucket.unfinished) == ({}, [])


def test_another_model_under_the_prefix_goes_only_when_told(dlc, bucket, small):
    for key in ("tiny/old.gguf", "tiny-2/other.gguf", "tiny/"):
        bucket.client.put_object(Bucket=BUCKET, Key=key)
    assert "already holds old.gguf" in dlc("model", "pack", small, "--out", PREFIX, status=2).err
    assert "is a folder object" in dlc("model", "pack", small, "--out", PREFIX, "--replace").err
    assert sorted(bucket.objects) == ["tiny-2/other.gguf", "tiny/", "tiny/small.gguf"]


def test_an_archive_goes_up_once(dlc, aws, bucket, small):
    assert dlc("model", "pack", small, "--out", PREFIX, "--archive", "--json").json["out"] == f"{PREFIX}/model.tar.gz"
    with tarfile.open(fileobj=io.BytesIO(bucket.objects["tiny/model.tar.gz"])) as archive:
        assert archive.extractfile("small.gguf").read() == small.read_bytes()
    dlc("model", "pack", small, "--out", PREFIX, "--archive")
    assert aws.changes == ["PutObject"]


def test_a_new_key_encrypts_what_is_there_already(dlc, aws, bucket, large):
    key = aws.client("kms").create_key()["KeyMetadata"]["Arn"]
    for options in ([], ["--kms-key", key], ["--kms-key", key]):
        dlc("model", "pack", large, "--out", PREFIX, *options)
    assert aws.changes.count("CompleteMultipartUpload") == 2
    assert bucket.client.head_object(Bucket=BUCKET, Key="tiny/large.gguf")["SSEKMSKeyId"] == key


@pytest.mark.parametrize(
    ("failure", "words"),
    [
        ("NoSuchBucket", "aws s3 mb s3://models"),
        ("ExpiredToken", "Sign in"),
        ("AccessDenied", "docs/iam.md"),
        (botocore.exceptions.NoCredentialsError(), "no AWS credentials"),
    ],
)
def test_the_account_is_checked_before_the_model_is_touched(dlc, aws, failure, words):
    aws.fail("ListObjectsV2", failure)
    assert words in dlc("model", "pack", "./no-such-model", "--out", PREFIX, status=3).err


def test_facts_are_read_from_s3_by_range(aws, bucket, tmp_path):
    write_gguf(tmp_path / "in" / "m.gguf", shards=2, size=s3.PART_BYTES - 4096)
    place = s3.Location.parse(PREFIX)
    packed = pack_and_upload(str(tmp_path / "in"), Aws(), place, Progress())
    assert facts_in_s3(Aws(), place) == packed.facts == ModelFacts.read(tmp_path / "in")
    assert facts_in_s3(Aws(), place / "m-00002-of-00002.gguf") == packed.facts
    assert all(int(request["Range"].partition("-")[2]) < 5 << 20 for request in aws.sent("GetObject"))
    with pytest.raises(Missing, match="no GGUF at s3://models/tin"):
        facts_in_s3(Aws(), s3.Location(BUCKET, "tin"))
