"""The pinned llama.cpp's quantizations, and how GGUFs are named after them."""

import re

from dlc.errors import BadInput, suggest
from dlc.models.header import Header

UNQUANTIZED = ("F32", "BF16", "F16")
WRITTEN_BY_CONVERTER = (*UNQUANTIZED, "Q8_0")
NEED_IMPORTANCE = ("IQ1_S", "IQ1_M", "IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ2_M", "IQ3_XXS", "IQ3_XS", "Q2_K_S")
ALL = (
    *WRITTEN_BY_CONVERTER,
    *("Q6_K", "Q5_K_M", "Q5_K_S", "Q5_1", "Q5_0", "Q4_K_M", "Q4_K_S", "Q4_1", "Q4_0", "IQ4_NL", "IQ4_XS", "MXFP4_MOE"),
    *("Q3_K_L", "Q3_K_M", "Q3_K_S", "IQ3_M", "IQ3_S", "Q2_K", "Q2_0", "Q1_0", "TQ2_0", "TQ1_0"),
    *NEED_IMPORTANCE,
)
_ALIASES = {"Q3_K": "Q3_K_M", "Q4_K": "Q4_K_M", "Q5_K": "Q5_K_M", "FP16": "F16", "FP32": "F32"}
_IN_NAME = re.compile(
    r"(?:^|[-._/])((?:UD-)?(?:[IT]?Q\d(?:_[A-Z0-9]{1,3})+|B?FP?(?:16|32)|MXFP4(?:_MOE)?))(?=[-./]|$)", re.IGNORECASE
)


def normalized(text: str) -> str:
    name = text.strip().upper()
    name = name if name.startswith("UD-") else name.replace("-", "_")
    return _ALIASES.get(name, name)


def check_makeable(quant: str, has_importance: bool) -> None:
    if quant not in ALL:
        nearest = suggest(quant, map(str.lower, ALL))
        raise BadInput(f"There is no quantization '{quant}'.", re.sub(r"\w*\d\w*", lambda m: m[0].upper(), nearest))
    if quant in NEED_IMPORTANCE and not has_importance:
        raise BadInput(f"{quant} needs an importance matrix.", "Pass one with --imatrix, or choose IQ3_S or larger.")


def in_name(name: str) -> str | None:
    found = _IN_NAME.findall(name)
    return normalized(found[-1]) if found else None


def without_quant(stem: str) -> str:
    return _IN_NAME.sub("", stem) or "model"


def in_header(header: Header) -> str | None:
    from gguf.constants import LlamaFileType  # brings numpy, which most commands never need

    names = {kind.value: kind.name.partition("_")[2] for kind in LlamaFileType}
    return names.get(header.values.get("general.file_type", -1)) or None
