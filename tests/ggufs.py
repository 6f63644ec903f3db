"""Small GGUFs, written by llama.cpp's own library, for tests that never load them."""

import gguf
import numpy as np

from dlc.models.synthetic import finish

LLAMA = {"context_length": 4096, "block_count": 4, "embedding_length": 64, "attention.head_count": 8}


def write_gguf(path, architecture="llama", values=LLAMA, *, tensors=("token_embd.weight",), size=256, **general):
    """`values` go under the architecture's name. `general` takes kind, quant, tokens, shards and seed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    shards = general.get("shards", 0)
    writer = gguf.GGUFWriter(path, architecture, split_max_tensors=int(shards > 0))
    if kind := general.get("kind"):
        writer.add_type(kind)
    if quant := general.get("quant"):
        writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{quant}"])
    if tokens := general.get("tokens"):
        writer.add_token_list(tokens)
        writer.add_token_types([1] * len(tokens))
    for key, value in values.items():
        writer.add_key_value(f"{architecture}.{key}", value, gguf.GGUFValueType.get_type(value))
    random = np.random.default_rng(general.get("seed", 0))
    for name in [f"blk.{number}.weight" for number in range(shards)] or tensors:
        writer.add_tensor(name, random.random(size // 4, np.float32))
    finish(writer)
    return path


def write_projector(path, **general):
    return write_gguf(path, "clip", {}, kind="mmproj", **general)
