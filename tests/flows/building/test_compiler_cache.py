"""--no-cache gives each build empty cache mounts, as on a new CI machine, so a hit can only come from the store."""

import os
import tarfile

import boto3


def test_a_folder_carries_compiled_files_to_another_engine_and_old_ones_are_evicted(tiny):
    tiny.append("source/scripts/build.sh", "mkdir -p /ccache/f/f && touch -d '31 days ago' /ccache/f/f/old\n")
    assert "has no compiler cache" in tiny.run("--no-cache", "--compiler-cache=shared", "--save-compiler-cache")[1]
    assert "outcome: cache_miss" in tiny.log
    stored = tiny.folder / f"shared/v1/{tiny.name}.tar"
    with tarfile.open(stored) as archive:
        assert "f/f/old" not in archive.getnames()
        entries = [entry for entry in archive if not entry.name.endswith("stats")]

    saved = stored.read_bytes()
    tiny.run("--no-cache", "--compiler-cache=shared")
    assert "outcome: direct_cache_hit" in tiny.log
    assert stored.read_bytes() == saved

    with stored.open("r+b") as file:
        for entry in entries:
            file.seek(entry.offset_data + entry.size - 20)
            file.write(b"bit rot")
    tiny.run("--no-cache", "--compiler-cache=shared")
    assert "outcome: cache_miss" in tiny.log


def test_s3_carries_them_too_and_a_corrupt_or_absent_store_only_warns(tiny, moto_url):
    tiny.env["AWS_ENDPOINT_URL"] = moto_url
    s3, location = boto3.client("s3", endpoint_url=moto_url), f"--compiler-cache=s3://{tiny.name}/ci"
    assert "warning: Could not save the compiler cache" in tiny.run(location, "--save-compiler-cache")[1]

    s3.create_bucket(Bucket=tiny.name)
    s3.put_object(Bucket=tiny.name, Key=f"ci/v1/{tiny.name}.tar", Body=os.urandom(4096))
    assert "warning: Could not restore the compiler cache" in tiny.run(location, "--save-compiler-cache")[1]

    assert "warning" not in tiny.run("--no-cache", location)[1]
    assert "outcome: direct_cache_hit" in tiny.log
