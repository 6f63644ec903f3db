"""Our kernels give the answers of ggml's own code, on this processor."""

import math
import statistics
from concurrent.futures import ThreadPoolExecutor

import pytest

from dlc.local.server import succeeded
from dlc.measure import load
from dlc.testing.processors import VARIANTS, chosen_variant

pytestmark = pytest.mark.native

# Of different lengths, so that the batch mixes long prompts with single tokens.
PROMPTS = [f"{load.text(words, seed=words)}. The capital of France is" for words in (1, 5, 40, 300, 600)]


@pytest.fixture
def both(serve):
    def start(model, *flags):
        ours, theirs = (
            serve(
                model,
                *flags,
                "--log-verbosity",
                "4",
                env={"DLC_CPU_FALLBACK": "true", "DLC_KERNELS": switch},
                gpus=False,
            )
            for switch in (None, " Off")
        )
        if "avx2" not in VARIANTS[variant := chosen_variant(ours)].flags:
            pytest.skip(f"the kernels need AVX2, and the variant is {variant}")
        return ours, theirs

    return start


def next_token_odds(server, prompt, cache_prompt=False):
    body = {"prompt": prompt, "n_predict": 1, "n_probs": 50, "temperature": 0, "cache_prompt": cache_prompt}
    (token,) = succeeded(server.post("/completion", body))["completion_probabilities"]
    return {choice["id"]: math.exp(choice["logprob"]) for choice in token["top_logprobs"]}


def distance(left, right):
    """The share of the probability that would have to move."""
    return sum(abs(left.get(token, 0) - right.get(token, 0)) for token in left | right) / 2


@pytest.mark.parametrize(
    ("model", "flags"),
    [
        ("chat", ()),
        ("chat_q4", ()),
        ("chat", ("-ctk", "f32", "-ctv", "f32")),
        ("chat_f16", ("-ctk", "q8_0", "-ctv", "q8_0")),
    ],
)
def test_the_odds_of_the_next_token_hardly_move(both, models, model, flags):
    ours, theirs = both(getattr(models, model), *flags)
    expected = [next_token_odds(theirs, prompt) for prompt in PROMPTS]
    alone = [next_token_odds(ours, prompt) for prompt in PROMPTS]
    assert alone != expected, "the same requests gave the very same bits, so the same code ran"
    last_token_alone = [next_token_odds(ours, PROMPTS[-1], cache_prompt=True)]
    with ThreadPoolExecutor(len(PROMPTS)) as pool:
        together = list(pool.map(lambda prompt: next_token_odds(ours, prompt), PROMPTS))
    distances = list(map(distance, alone + last_token_alone + together, expected + expected[-1:] + expected))
    # Each layer quantizes its inputs anew, which lets rounding grow to about 0.03.
    assert statistics.mean(distances) < 0.08, distances
    assert max(distances) < 0.25, distances


def test_q4_0_weights_are_held_once(both, models):
    ours, theirs = both(models.chat_q4)
    if chosen_variant(ours) == "sapphirerapids":
        pytest.skip("ggml's AMX code takes these weights")
    assert "CPU_REPACK model buffer" in theirs.logs()
    assert "CPU_REPACK model buffer" not in ours.logs()


def test_an_encoders_vectors_hardly_move(both, models):
    ours, theirs = (
        server.embed(*(load.text(words, words) for words in (1, 30, 200))) for server in both(models.embedding)
    )
    assert ours != theirs, "the same request gave the very same bits, so the same code ran"
    assert max(map(math.dist, ours, theirs)) < 0.005
