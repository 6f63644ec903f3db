"""Metrics for an autoscaler, and a log for a machine to read."""

import json
import time

import pytest

from dlc.local.server import chat_body, succeeded, wait_for

from .support import ENDLESS, ONE_LONG_SLOT, pending, unrelated_prompt, wait_for_metric

DURATION = "dlc_request_duration_seconds"
PRIVATE = "My passphrase is xylophone-quartz."


def test_metrics_count_requests_by_status_and_time_them(serve, models):
    server = serve(models.embedding)
    server.embed("One")
    server.invoke({"input": "Two"})
    server.invoke({"input": None})
    wait_for_metric(server, f"{DURATION}_count", 3)
    metrics = server.metrics()
    assert (metrics['dlc_requests_total{code="200"}'], metrics['dlc_requests_total{code="400"}']) == (2, 1)
    assert (metrics["dlc_requests_in_flight"], metrics["dlc_queue_depth"]) == (0, 0)
    buckets = [count for name, count in metrics.items() if name.startswith(f"{DURATION}_bucket")]
    assert buckets == sorted(buckets) and metrics[f'{DURATION}_bucket{{le="+Inf"}}'] == 3
    assert metrics[f"{DURATION}_sum"] > 0


def test_vllms_metrics_and_cloudwatchs_tell_what_was_served(serve, models):
    env = {"DLC_CLOUDWATCH_DEPLOYMENT": 'the "chat"', "DLC_LOG_FORMAT": "json"}
    server = serve(models.chat, *ONE_LONG_SLOT, "--alias", 'a"b', env=env)

    def named(metric):
        return f'vllm:{metric}{{model_name="a\\"b"}}'

    for prompt in (unrelated_prompt(1, 20), unrelated_prompt(1, 30)):
        succeeded(server.post("/completion", {"prompt": prompt, "n_predict": 4, "ignore_eos": True}))
    wait_for_metric(server, named("e2e_request_latency_seconds_count"), 2)
    counts = {"prompt_tokens_total": 50, "prefix_cache_queries_total": 50, "prefix_cache_hits_total": 20}
    counts |= {"generation_tokens_total": 8, "time_to_first_token_seconds_count": 2}
    counts |= {"inter_token_latency_seconds_count": 6, "num_requests_running": 0, "num_requests_waiting": 0}
    metrics = server.metrics()
    assert {name: metrics[named(name)] for name in counts} == counts

    def lines():
        return [line for line in map(json.loads, server.logs().splitlines()) if "_aws" in line]

    wait_for(lambda: sum(line["GenerationTokens"] for line in lines()) == 8, "a line for CloudWatch")
    reported = lines()
    assert [sum(line[name] for line in reported) for name in ("PromptTokens", "CachedTokens")] == [50, 20]
    assert sum(len(line.get("TimePerToken", ())) for line in reported) == 6
    last = reported[-1]
    (directive,) = last["_aws"]["CloudWatchMetrics"]
    assert (directive["Namespace"], directive["Dimensions"]) == ("dlc", [["Deployment"]])
    assert {metric["Name"] for metric in directive["Metrics"]} == last.keys() - {"_aws", "Deployment"}
    assert last["Deployment"] == 'the "chat"' and last["_aws"]["Timestamp"] / 1000 == pytest.approx(time.time(), abs=60)

    with pending(server, ENDLESS), pending(server, ENDLESS), pending(server, ENDLESS):
        wait_for_metric(server, named("num_requests_running"), 1)
        wait_for_metric(server, named("num_requests_waiting"), 2)
        wait_for(lambda: 0 < server.metrics()[named("kv_cache_usage_perc")] < 1, "the cache to fill")
    wait_for_metric(server, named("kv_cache_usage_perc"), 0)


def test_json_logs_carry_the_inference_id_and_no_prompt(serve, models):
    server = serve(models.chat, "--ctx-size", "512", env={"DLC_LOG_FORMAT": "json"})
    requests = {
        'plain "quoted" \\': (chat_body(PRIVATE), 200),
        "streamed": (chat_body(PRIVATE, stream=True), 200),
        "refused": ({"messages": PRIVATE}, 400),
        "no role": ({"messages": [{"content": PRIVATE}]}, 400),
    }
    for name, (body, status) in requests.items():
        assert server.invoke(body, headers={"X-Amzn-SageMaker-Inference-Id": name}).status_code == status
    broken = server.invoke(data=f'{{"prompt": "{PRIVATE}', headers={"Content-Type": "application/json"})
    assert broken.status_code == 400
    server.container.signal()
    assert server.wait() == 0

    lines = [json.loads(line) for line in server.logs().splitlines()]
    served = [line["data"] for line in lines if line["type"] == "request"]
    logged = {line["inference_id"]: line for line in served if "inference_id" in line}
    assert {name: line["status"] for name, line in logged.items()} == {name: sent[1] for name, sent in requests.items()}
    assert {(line["method"], line["path"]) for line in logged.values()} == {("POST", "/invocations")}
    assert logged["streamed"]["duration_ms"] > 0
    assert "xylophone" not in server.logs()


def test_an_inference_id_that_is_not_utf_8_leaves_the_log_readable(serve, models):
    server = serve(models.embedding, env={"DLC_LOG_FORMAT": "json"})
    assert server.invoke({"input": "Hello"}, headers={"X-Amzn-SageMaker-Inference-Id": b"caf\xe9"}).status_code == 200
    assert json.loads(server.wait_for_log(r".*inference_id.*")[0])["data"]["inference_id"].startswith("caf")
    assert server.embed("Hello")


def test_the_log_has_no_line_for_each_text_of_a_request(serve, models):
    server = serve(models.embedding)
    assert len(server.embed(*map(str, range(40)))) == 40
    server.wait_for_log('POST ".*" 200')
    assert server.logs().partition("listening on")[2].count("\n") < 10


def test_a_refusal_is_json_too(serve):
    server = serve(env={"DLC_LOG_FORMAT": "json"}, ready=False)
    assert server.wait() == 2
    assert "/opt/ml/model" in str([json.loads(line) for line in server.logs().splitlines()])
