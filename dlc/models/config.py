"""The JSON files that describe a Hugging Face model or adapter."""

import codecs
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dlc import files
from dlc.errors import BadInput

MAX_JSON_BYTES = 256 << 20  # a tokenizer.json can pass 30 MB
_BOMS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def read_config(path: Path) -> dict[str, Any]:
    try:
        config = json.loads(files.read_text(path, MAX_JSON_BYTES))
    except json.JSONDecodeError as error:
        raise BadInput(f"{path}:{error.lineno}:{error.colno}: {error.msg}.", "Correct the JSON.") from None
    except (RecursionError, ValueError):
        config = None
    if not isinstance(config, dict):
        raise BadInput(f"{path} is not a model's configuration.", "It must hold one JSON object.")
    return config


def architectures(config: Mapping[str, Any]) -> list[str]:
    """Every class that the configuration names, the model's own first. Multimodal models nest theirs."""
    lists = re.findall(
        r'"architectures": \[([^\]]*)\]', json.dumps([{"architectures": config.get("architectures")}, config])
    )
    return list(dict.fromkeys(name for names in lists for name in re.findall(r'"(\w+)"', names)))


def has_encoder(config: Mapping[str, Any]) -> bool:
    """For images or sound, which llama.cpp keeps in a projector file."""
    return bool(config.get("vision_config") or config.get("audio_config"))


def half_precision(config: Mapping[str, Any]) -> str:
    """The 16-bit type that loses least of these weights."""
    return "F16" if config.get("dtype", config.get("torch_dtype")) in ("float16", "float32") else "BF16"


def without_bom(path: Path, copy: Path) -> Path:
    """The converter reads JSON only as plain UTF-8. Returns `path` itself if it is so."""
    with path.open("rb") as file:
        if not file.read(3).startswith(_BOMS):
            return path
    files.write_text(copy, files.read_text(path, MAX_JSON_BYTES))
    return copy
