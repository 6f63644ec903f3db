import json
import threading
from datetime import datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from xml.etree import ElementTree

import boto3
import pytest
from botocore.stub import Stubber

from dlc.ci import codebuild, report
from dlc.ci.detect import detect
from dlc.ci.selection import select
from dlc.ci.trigger import Trigger
from dlc.config.developer import DeveloperConfig
from dlc.errors import BadInput, Failed

BUILD = {"CODEBUILD_BUILD_ID": "images:1"}
REPOSITORY = {"repository": {"default_branch": "trunk"}}


def on_github(name, event):
    Path("event.json").write_text(json.dumps(event))
    return {"GITHUB_EVENT_PATH": "event.json", "GITHUB_EVENT_NAME": name}


@pytest.mark.parametrize(
    ("name", "event", "trigger"),
    [
        ("pull_request", {"pull_request": {"number": 7, "body": None, "base": {"sha": "a"}}}, ("pull-request", "a", 7)),
        ("push", {"ref": "refs/heads/trunk", "before": "b", **REPOSITORY}, ("main", "b")),
        ("push", {"ref": "refs/heads/main", "before": "b", **REPOSITORY}, ("manual",)),
        ("schedule", {}, ("nightly",)),
    ],
)
def test_githubs_event_says_why_ci_runs(name, event, trigger):
    assert detect(on_github(name, event)) == Trigger(*trigger)


def test_a_manual_run_takes_its_inputs():
    inputs = {"buildspecs": "cpu.yml, cuda.yml", "slow_tests": "true", "llama_ref": "b1"}
    expected = Trigger("manual", buildspecs=("cpu.yml", "cuda.yml"), slow=True, ref="b1")
    assert detect(on_github("workflow_dispatch", {"inputs": inputs})) == expected


def test_a_damaged_event_is_refused():
    with pytest.raises(BadInput, match="not the event"):
        detect(on_github("push", []))


def test_a_base_that_git_lacks_builds_everything(repository):
    selection = select(Trigger("main", "0" * 40), DeveloperConfig(), {})
    assert len(selection.jobs) == len(list(Path("buildspecs").glob("*.yml")))
    assert "Every image counts as changed" in selection.warnings[0]


@pytest.mark.parametrize(
    ("variables", "trigger"),
    [
        (
            BUILD | {"CODEBUILD_WEBHOOK_TRIGGER": "branch/main", "CODEBUILD_WEBHOOK_PREV_COMMIT": "b"},
            Trigger("main", "b"),
        ),
        (BUILD | {"CODEBUILD_WEBHOOK_TRIGGER": "branch/main", "DLC_MAIN_BRANCH": "trunk"}, Trigger("manual")),
        (BUILD | {"DLC_NIGHTLY": "true"}, Trigger("nightly")),
        (BUILD | {"DLC_SLOW_TESTS": "true"}, Trigger("manual", slow=True)),
        ({"BUILD_CONTEXT": "MAINLINE"}, Trigger("main")),
        ({"PR_NUMBER": "7"}, Trigger("pull-request", number=7)),
    ],
)
def test_variables_say_why_ci_runs(variables, trigger):
    assert detect(variables) == trigger


@pytest.fixture
def github_api(monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            known = (self.path, self.headers["Authorization"]) == ("/repos/team/images/pulls/7", "Bearer token")
            self.send_response(200 if known else 404)
            self.end_headers()
            self.wfile.write(b'{"body": "/tests sanity"}')

        def log_message(self, *arguments):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_codebuild_asks_github_for_the_description(github_api):
    variables = BUILD | {
        "CODEBUILD_WEBHOOK_TRIGGER": "pr/7",
        "CODEBUILD_WEBHOOK_BASE_REF": "refs/heads/release",
        "CODEBUILD_SOURCE_REPO_URL": "https://github.com/team/images.git",
        "GITHUB_API_URL": github_api,
    }
    assert detect(variables | {"GITHUB_TOKEN": "token"}) == Trigger(
        "pull-request", "origin/release", 7, "/tests sanity"
    )
    assert "(404). Its commands do not count" in detect(variables).warnings[0]


def test_only_earlier_batches_of_the_same_pull_request_are_stopped():
    started = {"newer": ("pr/7", 4), "own": ("pr/7", 3), "other": ("pr/8", 2), "older": ("pr/7", 1)}
    batches = [
        {"id": name, "arn": f"arn:{name}", "sourceVersion": version, "startTime": datetime(2026, 1, day)}
        for name, (version, day) in started.items()
    ]
    client = boto3.client("codebuild")
    with Stubber(client) as aws:
        aws.add_response("batch_get_builds", {"builds": [{"buildBatchArn": "arn:own"}]}, {"ids": ["images:1"]})
        aws.add_response("list_build_batches_for_project", {"ids": list(started)})
        aws.add_response("batch_get_build_batches", {"buildBatches": batches}, {"ids": list(started)})
        aws.add_response("stop_build_batch", {}, {"id": "older"})
        assert codebuild.stop_superseded(client, BUILD | {"CODEBUILD_WEBHOOK_TRIGGER": "pr/7"}) == ["older"]
        assert codebuild.stop_superseded(client, BUILD | {"CODEBUILD_WEBHOOK_TRIGGER": "branch/main"}) == []
        aws.assert_no_pending_responses()


def test_a_failures_text_stays_text_in_both_reports():
    detail = "The build | <b>failed</b>:\n\x1b[31m## error"
    steps = [report.Step("build", "failed", detail, 1, Failed(detail)), report.Step("scan", "not run", "No scanner.")]
    outcome = report.Outcome("cpu.yml", "a_b changed", steps)
    suite = ElementTree.fromstring(report.junit(outcome)).find("testsuite")
    assert (suite.get("failures"), suite.get("skipped")) == ("1", "1")
    assert suite.find("testcase/failure").text == detail.replace("\x1b", "")
    summary = report.markdown(select(Trigger("pull-request"), DeveloperConfig(), {}, []), [outcome])
    assert r"| build | **FAILED** | 1 s | The build \| \<b\>failed\</b\>: |" in summary
    assert "| scan | **not run** |" in summary
