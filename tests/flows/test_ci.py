"""Whole CI runs: real builds, suites, a real scanner and a real registry, started by the job files' own commands."""

import json
import os
import platform
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

import docker.errors
import pytest

from dlc.config import developer
from tests import programs
from tests.flows import vulnerability_databases
from tests.job_files import codebuild_task, github_step
from tests.repository import Repository

TEAM = "version: 1\nextends: cpu.yml\nrepository: team/llamacpp\ntags: [v1]\nlabels: {com.example.team: search}\n"

AWS_BUILDSPEC = """\
account_id: &ACCOUNT_ID <set-$ACCOUNT_ID-in-environment>
region: &REGION <set-$REGION-in-environment>
version: &VERSION 2.10
arch_type: {machine}
shared: &SHARED
  root: serving
  repository: !join [*ACCOUNT_ID, .dkr.ecr., *REGION, .amazonaws.com/pr-dialect]
  docker_file: Dockerfile
images:
  Serving:
    <<: *SHARED
    device_type: &DEVICE cpu
    tag: !join [*VERSION, "-", *DEVICE]
    target: {stage}
    image_size_baseline: {baseline}
    context:
      notice: {{source: NOTICE, target: legal/NOTICE}}
    test_configs:
      test_platforms: [{suites}]
"""
DOCKERFILE = """\
FROM dlc/llamacpp:cpu AS sagemaker
COPY legal/NOTICE /NOTICE
FROM sagemaker AS leaky
ENV HF_TOKEN=hf_{token}
FROM scratch AS bare
COPY legal/NOTICE /NOTICE
"""


@pytest.fixture
def repository(tmp_path, monkeypatch, engine, state):
    engine.require_image("dlc/llamacpp:cpu")  # or BuildKit would look for it on Docker Hub
    yield Repository(tmp_path, monkeypatch)
    ours = ("team/llamacpp", "-dialect", "dlc/llamacpp:team", "dlc/llamacpp:buildspec-flow")
    for image in engine.sdk.api.images():
        for name in (*(image["RepoTags"] or ()), *(image["RepoDigests"] or ())):
            if any(part in name for part in ours):
                with suppress(docker.errors.APIError):
                    engine.sdk.api.remove_image(name, noprune=True)


@pytest.fixture(scope="module")
def grype():
    return programs.conda("grype", "grype")


@pytest.fixture
def advisories(grype, tmp_path, monkeypatch):
    def use(*known):
        (tmp_path / "advisories").mkdir()
        for name, value in vulnerability_databases.for_grype(grype, tmp_path / "advisories", known).items():
            monkeypatch.setenv(name, value)
        monkeypatch.setenv("PATH", f"{grype.parent}:{os.environ['PATH']}")

    return use


def steps(slug):
    cases = ElementTree.parse(f"reports/{slug}/steps.xml").iter("testcase")
    return {case.get("name"): next((child.tag for child in case), "passed") for case in cases}


def add_aws_buildspec(repository, stage="sagemaker", baseline=500, suites="security"):
    spec = AWS_BUILDSPEC.format(machine=platform.machine(), stage=stage, baseline=baseline, suites=suites)
    dockerfile = DOCKERFILE.format(token="aB3dE" * 7)
    repository.commit({"serving/buildspec-flow.yml": spec, "serving/Dockerfile": dockerfile, "serving/NOTICE": "Ours."})


def test_a_whole_pull_request(repository, dlc, engine, registry, advisories, grype, tmp_path, monkeypatch):
    advisories()
    original = Path(developer.FILE_NAME).read_text()
    repository.commit({"buildspecs/team.yml": TEAM})
    dlc("dev", "-b", "cuda.yml", "-t", "sanity_tests", "-cp", "origin")
    assert "cuda.yml" in repository.git("show", f"origin/change:{developer.FILE_NAME}")

    commands = ["/buildspec buildspecs/team.yml", "/tests security", "# /tests ec2"]
    body = "\r\n".join(["Adds $(touch run) `touch run`.", "```", *commands, "```"])
    pull = {"number": 12, "body": body, "base": {"sha": repository.git("rev-parse", "main")}}
    (tmp_path / "event.json").write_text(json.dumps({"pull_request": pull}))
    for name, file in {"EVENT_PATH": "event.json", "OUTPUT": "output", "STEP_SUMMARY": "summary.md"}.items():
        monkeypatch.setenv(f"GITHUB_{name}", str(tmp_path / file))
    monkeypatch.setenv("TRUSTED", "true")
    github_step("images.yml", "plan", "plan")
    (job,) = json.loads((tmp_path / "output").read_text().removeprefix("plan="))["jobs"]
    values = {
        "matrix.job.name": job["name"],
        "steps.grype.outputs.cmd": grype,
        "vars.DLC_REGISTRY": registry.host,
        "vars.DLC_COMPILER_CACHE": tmp_path / "compiler-cache",
    }
    github_step("images.yml", "image", "run", values)

    assert steps("team") == dict.fromkeys(("build", "suite security", "test", "scan", "publish"), "passed")
    assert len(list(ElementTree.parse("reports/team/suites.xml").iter("testcase"))) > 3
    built, remote = engine.require_image("dlc/llamacpp:team"), registry.repository("team/llamacpp")
    manifest = remote.manifest("v1-pr-12")
    assert built.id in (manifest.config_digest, manifest.digest)
    assert built.labels["com.example.team"] == "search"
    assert manifest.digest in (tmp_path / "summary.md").read_text()
    assert remote.manifest("v1") is None, "a pull request took a release's tag"
    assert not list((tmp_path / "compiler-cache").glob("*")), "a pull request saved the compiler cache"
    assert not Path("run").exists()

    # With do_build off, a machine that has no such image tests the published one.
    for name in ("dlc/llamacpp:team", "team/llamacpp:v1-pr-12"):
        engine.sdk.api.remove_image(name, noprune=True)
    repository.commit({developer.FILE_NAME: original.replace("do_build = true", "do_build = false")})
    github_step("images.yml", "image", "run", values)
    assert steps("team").items() >= {"build": "skipped", "suite security": "passed", "publish": "skipped"}.items()
    assert engine.require_image("dlc/llamacpp:team").id == built.id

    assert "do_build" in github_step("checks.yml", "developer-config", "check", status=1).stderr
    dlc("dev", "-rcp", "origin")
    github_step("checks.yml", "developer-config", "check")
    assert repository.git("diff", "--name-only", "origin/main", "origin/change") == "buildspecs/team.yml"


def test_an_aws_buildspec_is_released_by_codebuild(repository, registry, advisories, monkeypatch):
    advisories()
    add_aws_buildspec(repository)
    variables = {
        "CODEBUILD_BUILD_ID": "images:1",
        "CODEBUILD_WEBHOOK_TRIGGER": "branch/main",
        "CODEBUILD_WEBHOOK_PREV_COMMIT": repository.git("rev-parse", "main"),
        "DLC_REGISTRY": registry.host,
        "ACCOUNT_ID": "123456789012",
        "REGION": "us-east-1",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert "Nothing is chosen for this machine" in codebuild_task("cpu").stdout
    codebuild_task("developer_config")
    codebuild_task("others")
    assert steps("serving-buildspec-flow") == dict.fromkeys(
        ("build", "suite security", "test", "scan", "publish"), "passed"
    )
    assert registry.repository("beta-dialect").manifest("2.10-cpu")


def test_the_plain_commands_take_an_aws_buildspec(repository, dlc, engine, registry):
    spec = ("--buildspec", "serving/buildspec-flow.yml")
    add_aws_buildspec(repository, baseline=1)
    assert "Raise image_size_baseline" in dlc("build", *spec, status=1).err
    assert engine.image("pr-dialect:2.10-cpu") is None
    add_aws_buildspec(repository)
    dlc("build", *spec)
    assert engine.require_image("pr-dialect:2.10-cpu").layers[:-1] == engine.require_image("dlc/llamacpp:cpu").layers
    dlc("test", *spec, "--suite", "security")
    (published,) = dlc("publish", *spec, "--registry", registry.host, "--json").json["images"]
    assert registry.repository("pr-dialect").manifest("2.10-cpu").digest == published["digest"]


def test_a_failed_suite_and_a_failed_scan_are_both_reported_and_nothing_is_published(
    repository, dlc, registry, advisories, tmp_path
):
    advisories(vulnerability_databases.Advisory("CVE-2099-0001", "glibc", "critical", "99"))
    add_aws_buildspec(repository, stage="leaky")
    (tmp_path / "body.md").write_text("/tests security")
    dlc("ci", "run", "--pr", 5, "--pr-body", tmp_path / "body.md", "--registry", registry.host, status=1)
    failed = dict.fromkeys(("suite security", "test", "scan"), "failure")
    assert steps("serving-buildspec-flow") == {"build": "passed", **failed, "publish": "skipped"}
    assert "CVE-2099-0001" in Path("reports/summary.md").read_text()
    assert registry.repository("pr-dialect").manifest("2.10-cpu-pr-5") is None


def test_a_scan_that_cannot_run_is_never_shown_as_passed(repository, dlc, tmp_path, monkeypatch):
    monkeypatch.setenv("GRYPE_DB_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("TRIVY_CACHE_DIR", str(tmp_path))
    add_aws_buildspec(repository, stage="bare")
    dlc("dev", "-t", "eks")  # which this image does not take, so that no suite runs
    assert "| scan | **not run** |" in dlc("ci", "run").out
    assert "was not scanned" in dlc("ci", "run", "--require-scan", status=3).err


def test_a_child_starts_from_its_parent_and_skip_build_takes_the_release(
    repository, dlc, engine, registry, monkeypatch
):
    spec = f"""\
images:
  Parent: &PARENT
    repository: pr-dialect
    release_repository: {registry.host}/pr-dialect
    skip_build: "True"
    tag: parent
    docker_file: Parent
    context: {{file: {{source: Parent, target: file}}}}
  Child:
    <<: *PARENT
    skip_build: "False"
    tag: child
    docker_file: Child
    base_image_name: Parent
"""
    dockerfiles = {"Parent": "FROM scratch\nCOPY file /a", "Child": "ARG BASE_IMAGE\nFROM $BASE_IMAGE\nCOPY file /b"}
    repository.write({"buildspec-flow.yml": spec, **dockerfiles})
    dlc("build", "--buildspec", "buildspec-flow.yml")
    dlc("publish", "--buildspec", "buildspec-flow.yml", "--registry", registry.host, "--skip-tests")
    released = engine.require_image("pr-dialect:parent")

    repository.write({"Parent": dockerfiles["Parent"] + "\nCOPY file /changed"})
    monkeypatch.setenv("BUILD_CONTEXT", "PR")
    monkeypatch.setenv("PR_NUMBER", "3")
    dlc("build", "--buildspec", "buildspec-flow.yml")
    assert engine.require_image("pr-dialect:parent-pr-3").id == released.id
    assert engine.require_image("pr-dialect:child-pr-3").layers[:-1] == released.layers
