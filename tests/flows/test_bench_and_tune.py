"""`dlc bench` and `dlc tune` on the real image. They must give figures; what the figures are is no test's business."""

import json

from dlc.config.settings import read_settings
from dlc.models.samples import gguf_in


def test_a_run_is_saved_and_gates_a_later_one(dlc, engine, image, models, tmp_path):
    bench = ("bench", "--image", image.id, "--rounds", "1", "--model", models.chat)
    table = dlc(*bench, "--peer", image.id, "--measure", "start", "size", "transfer", "--out", tmp_path).out
    assert table == (tmp_path / "bench.md").read_text()
    assert "Start to first token" in (tmp_path / "bench.svg").read_text()
    saved = json.loads((tmp_path / "bench.json").read_text())
    rows = {row["label"]: row for row in saved["rows"]}
    assert rows.keys() == {"Start to first token", "Image, gzipped", "Push", "Pull"}
    assert all(row["samples"].keys() == {"dlc", image.id} for row in rows.values())
    assert rows["Image, gzipped"]["leads"] == {image.id: 1}
    assert not engine.sdk.api.images("127.0.0.1:*/peer")

    gate = (*bench, "--peer", "none", "--measure", "size", "--baseline", tmp_path / "bench.json")
    dlc(*gate)
    rows["Image, gzipped"]["samples"]["dlc"][0] /= 2
    (tmp_path / "bench.json").write_text(json.dumps(saved))
    assert "Image, gzipped is 50% worse" in dlc(*gate, status=1).err


def test_the_peers_variables_reach_only_the_peers(dlc, image, models):
    bench = ("bench", "--image", image.id, "--rounds", "1", "--model", models.chat, "--measure", "start", "--json")
    run = json.loads(dlc(*bench, "--peer", image.id, "--peer-env", "DLC_KERNELS=perhaps").out)
    assert [failure["peer"] for failure in run["failures"]] == [image.id]
    assert "--peer-env DLC_KERNELS --rounds" in run["command"]


def test_tuned_settings_serve(dlc, image, models, serve, tmp_path):
    (tmp_path / "requests.jsonl").write_text('{"input": "Paris"}\n' * 8)
    subject = ("--image", image.id, "--model", gguf_in(models.embedding), "--cpus", "1", "--memory", "512m")
    work = ("--goal", "latency", "--requests", tmp_path / "requests.jsonl", "--minutes", "60")
    tune = ("tune", *subject, *work, "--out", tmp_path / "settings.yml")
    finished = dlc(*tune, "--json")
    result, settings = json.loads(finished.out), read_settings(tmp_path / "settings.yml")
    assert "cannot serve" not in finished.err
    assert (result["tried"], result["untried"], len(settings)) == (3, 0, len(result["flags"]))
    assert len(serve(models.embedding, env=settings).embed("Paris")[0]) == 384
    assert "--force" in dlc(*tune, status=2).err


def test_conversations_and_encoders_give_figures(dlc, image, models):
    subjects = ("--model", models.chat, "--encoder", models.embedding, "--reranker", models.rerank)
    measures = ("--measure", "turns", "copy", "embeddings", "rerank")
    run = json.loads(
        dlc("bench", "--image", image.id, "--rounds", "1", "--peer", "none", *subjects, *measures, "--json").out
    )
    assert {"Many turns, gap, p99", "Copying", "Embeddings", "Reranking"} <= {row["label"] for row in run["rows"]}
