"""What a model is for and how much memory it takes, from its GGUF's header."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from dlc.errors import BadInput
from dlc.models import layout
from dlc.models.header import Header, StoredFile

Task = Literal["chat", "embedding", "rerank"]

MIB = 1 << 20
PROCESS_BYTES = 64 * MIB
_MINIMUM_COMPUTE_BYTES = 128 * MIB
_F16_BYTES = 2
_POOLING_NONE, _POOLING_RANK = 0, 4


@dataclass(frozen=True)
class ModelFacts:
    architecture: str
    task: Task
    weights_bytes: int
    """All the shards, and the projector."""
    trained_context: int
    """0 if the file does not say."""
    kv_bytes_per_token: int
    """With an F16 cache, and counting a sliding-window layer as a full one. Encoders keep no cache."""

    def memory_needed(self, context: int, slots: int = 1) -> int:
        """Bytes to serve `slots` requests at once, each of `context` tokens. An estimate, on the safe side."""
        compute_buffers = _MINIMUM_COMPUTE_BYTES + self.weights_bytes // 16
        return self.weights_bytes + PROCESS_BYTES + compute_buffers + slots * context * self.kv_bytes_per_token

    @classmethod
    def read(cls, path: Path) -> Self:
        """From a GGUF, or from a folder that holds one model."""
        return cls.from_files(map(StoredFile.local, layout.local_ggufs(path)), str(path))

    @classmethod
    def from_files(cls, files: Iterable[StoredFile], place: str) -> Self:
        """From the GGUFs of one model, wherever they are stored. `place` names them in errors."""
        ggufs = layout.read_ggufs(files)
        model = layout.only_model(ggufs, place)
        projector_bytes = max((gguf.size for gguf in ggufs if gguf.header.kind == "projector"), default=0)
        try:
            return cls(
                architecture=model.header.architecture,
                task=_task(model),
                weights_bytes=model.size + projector_bytes,
                trained_context=_number(model.header, "context_length"),
                kv_bytes_per_token=_kv_bytes_per_token(model.header),
            )
        except (TypeError, ValueError):
            raise BadInput(f"{model.name} describes its layers wrongly.", "Download or convert it again.") from None


def _task(model: layout.Gguf) -> Task:
    pooling = model.header.values.get(f"{model.header.architecture}.pooling_type", _POOLING_NONE)
    classifies = any(name in header.tensors for header in model.headers for name in ("cls.weight", "cls.output.weight"))
    if pooling == _POOLING_RANK or (classifies and _is_encoder(model.header)):
        return "rerank"
    return "embedding" if pooling != _POOLING_NONE or _is_encoder(model.header) else "chat"


def _is_encoder(header: Header) -> bool:
    return header.values.get(f"{header.architecture}.attention.causal") is False or header.architecture == "t5encoder"


def _kv_bytes_per_token(header: Header) -> int:
    heads = _per_layer(header, "attention.head_count")
    if _is_encoder(header) or not any(heads):
        return 0
    kv_heads = _per_layer(header, "attention.head_count_kv") or heads
    # In a hybrid model, the layers between are recurrent: their state does not grow with the context.
    interval = _number(header, "full_attention_interval") or 1
    head_length = _number(header, "embedding_length") // max(heads)
    key = _number(header, "attention.key_length") or head_length
    value = _number(header, "attention.value_length") or head_length
    if _number(header, "attention.key_length_mla"):
        value = 0  # latent attention reads its values out of the keys
    return sum(kv_heads[interval - 1 :: interval]) * (key + value) * _F16_BYTES


def _number(header: Header, key: str) -> int:
    return int(header.values.get(f"{header.architecture}.{key}", 0))


def _per_layer(header: Header, key: str) -> tuple[int, ...]:
    value = header.values.get(f"{header.architecture}.{key}", ())
    if isinstance(value, tuple):
        return tuple(map(int, value))
    if (layers := _number(header, "block_count")) > 1 << 16:
        raise ValueError(layers)
    return (int(value),) * layers
