"""Benchmarking an image, for `dlc bench` and for CI."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from dlc import files
from dlc.api.containers import Subject, find_image, limits_on
from dlc.engine.client import Engine, Image
from dlc.errors import BadInput, Failed, suggest
from dlc.measure.bench import peers, report
from dlc.measure.bench.measurements import MEASUREMENTS
from dlc.measure.bench.results import Run, require_same_limits
from dlc.measure.bench.runner import Bench
from dlc.measure.bench.trial import NO_MODEL, Model, pack_for
from dlc.models import samples
from dlc.progress import STDERR, Progress

NO_PEERS = "none"


def bench_image(
    subject: Subject,
    command: str,
    *,
    env: Mapping[str, str] | None = None,
    peer: Sequence[str] = (),
    peer_env: Mapping[str, str] | None = None,
    measure: Sequence[str] = (),
    model: Sequence[str] = (),
    quant: Sequence[str] = (),
    encoder: str = samples.EMBEDDING,
    reranker: str = samples.RERANK,
    cpus: float | None = None,
    memory_bytes: int | None = None,
    rounds: int = 3,
    out: Path | None = None,
    baseline: Run | None = None,
    progress: Progress = STDERR,
) -> Run:
    """Measures an image beside its peers. The report quotes `command` as the way to repeat that."""
    names = _known(measure or MEASUREMENTS, list(MEASUREMENTS), "measurement")
    peer_names = _peer_names(peer or peers.BUILT_IN) if any(MEASUREMENTS[name].peers for name in names) else []
    if out:
        with files.scratch_folder(out):  # found out now, and not after the measuring
            pass
    engine = Engine()
    size = limits_on(engine, cpus, memory_bytes)
    if baseline:
        require_same_limits(str(size), baseline)
    reference, image = find_image(engine, subject, progress)
    needed, models = {MEASUREMENTS[name].subject for name in names}, {"image": [NO_MODEL]}
    if "chat" in needed:
        models["chat"] = _chat_models(model or [samples.CHAT], quant or [None], engine, progress)
    if "embedding" in needed:
        models["embedding"] = [Model(pack_for("embedding", encoder, engine, progress), encoder=True)]
    if "rerank" in needed:
        models["rerank"] = [Model(pack_for("rerank", reranker, engine, progress), encoder=True, reranker=True)]
    # Named images come first, so that a misspelt one is known before a long compile.
    by_cost = sorted(peer_names, key=lambda name: name in peers.BUILT_IN)
    others = {name: _peer(name, image, encoder, engine, progress) for name in by_cost}
    field = [peers.ours(reference, image, dict(env or {}))]
    field += [replace(others[name], env=peer_env or {}) for name in peer_names]
    result = Bench(engine, field, models, size, rounds).run(names, command, progress)
    if out:
        progress.note(f"Wrote {', '.join(map(str, report.save(result, out)))}")
    return result


def require_measured(result: Run) -> None:
    if failed := [failure.measurement for failure in result.failures if failure.peer == peers.OURS]:
        raise Failed(f"The image failed in {', '.join(dict.fromkeys(failed))}.", "The warnings above say why.")


def _known(given: Iterable[str], choices: Sequence[str], kind: str) -> list[str]:
    names = [name.strip().lower() for text in given for name in text.split(",") if name.strip()]
    for name in names or [""]:
        if name not in choices:
            raise BadInput(f"There is no {kind} '{name}'.", suggest(name, choices))
    return list(dict.fromkeys(names))


def _peer_names(given: Sequence[str]) -> list[str]:
    """Only a tag or a path makes a word an image, so a misspelt peer is never pulled from a registry."""
    names = []
    for text in given:
        names += [text] if {":", "/"} & set(text) else _known([text], [*peers.BUILT_IN, peers.ONNX, NO_PEERS], "peer")
    return [name for name in dict.fromkeys(names) if name != NO_PEERS]


def _peer(name: str, beside: Image, encoder: str, engine: Engine, progress: Progress) -> peers.Peer:
    if name == peers.ONNX:
        return peers.onnx_runtime(encoder, beside, engine, progress)
    if name in peers.BUILT_IN:
        return peers.built_in(name, beside, engine, progress)
    return peers.named(*find_image(engine, name, progress))


def _chat_models(
    sources: Sequence[str], quants: Sequence[str | None], engine: Engine, progress: Progress
) -> list[Model]:
    models = [Model(pack_for("chat", source, engine, progress, quant)) for source in sources for quant in quants]
    if len({model.name for model in models}) < len(models):
        raise BadInput("Two of the models have the same name.", "Name each once, or rename one file.")
    return models
