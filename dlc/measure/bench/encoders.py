"""Workloads for embedding models and rerankers."""

from collections.abc import Iterator, Sequence

from dlc import paths
from dlc.engine.containers import running
from dlc.errors import Failed
from dlc.local.server import tail
from dlc.measure import load
from dlc.measure.bench.trial import EMBEDDINGS, RERANK, Sample, Trial

_TEXTS = [load.text(60, seed) for seed in range(128)]
_CLIENTS, _DOCUMENTS_PER_QUERY = 4, 8


def embeddings(trial: Trial) -> Iterator[Sample]:
    if trial.peer.onnx_files:
        seconds = _seconds_in_onnx_runtime(trial, _TEXTS)
    else:
        with trial.serving() as (server, _):
            seconds, _ = load.send_all(server.port, EMBEDDINGS, [{"input": text} for text in _TEXTS], _CLIENTS)
    yield Sample("Embeddings", "per s", len(_TEXTS) / seconds)


def reranking(trial: Trial) -> Iterator[Sample]:
    bodies = [
        {"query": load.text(8, first), "documents": _TEXTS[first : first + _DOCUMENTS_PER_QUERY]}
        for first in range(0, len(_TEXTS), _DOCUMENTS_PER_QUERY)
    ]
    with trial.serving() as (server, _):
        seconds, _ = load.send_all(server.port, RERANK, bodies, _CLIENTS)
    yield Sample("Reranking", "documents/s", len(_TEXTS) / seconds)


def _seconds_in_onnx_runtime(trial: Trial, texts: Sequence[str]) -> float:
    """It has no server, so it is timed in its own process and pays nothing for HTTP."""
    mounts = {"/time-onnx.py": paths.TEMPLATES / "files/time-onnx.py", **trial.peer.onnx_files}
    options = {"network_mode": "none", "env": trial.peer.env, **trial.limits.options}
    with running(trial.engine, trial.peer.image.id, ["/time-onnx.py", *texts], mounts=mounts, **options) as container:
        if container.wait() != 0:
            raise Failed(f"ONNX Runtime failed. Its log ends:\n{tail(container.logs(), 8)}")
        return float(container.logs().split()[-1])
