"""Which files `model pack` takes from a repository or a folder, and what it refuses before any long work."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dlc.errors import BadInput
from dlc.models import quants, selection
from dlc.models.config import architectures, read_config, without_bom
from dlc.models.tools import explain_failure
from tests.ggufs import write_gguf, write_projector

REPOSITORY = "acme/Tiny-GGUF"
PROJECTOR = "mmproj-F16.gguf"
SHARDS = ["Tiny-Q6_K-00001-of-00002.gguf", "Tiny-Q6_K-00002-of-00002.gguf"]


@pytest.fixture
def repository(hub):
    folder = hub.root / REPOSITORY
    for seed, quant in enumerate(["Q4_K_M", "Q4_K_S", "Q8_0", "UD-Q4_K_XL"]):
        write_gguf(folder / f"Tiny-{quant}.gguf", seed=seed)
    write_gguf(folder / "Q6_K" / "Tiny-Q6_K.gguf", shards=2)
    write_gguf(folder / "mtp-Tiny-Q8_0.gguf", seed=7)
    write_projector(folder / "mmproj-F32.gguf", seed=8)
    write_projector(folder / PROJECTOR, seed=9)
    return folder


def names_in(folder):
    return sorted(path.name for path in Path(folder).iterdir())


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ([REPOSITORY], ["Tiny-Q4_K_M.gguf", PROJECTOR]),
        ([f" https://huggingface.co/{REPOSITORY}/ "], ["Tiny-Q4_K_M.gguf", PROJECTOR]),
        ([REPOSITORY, "--quant", " q8_0"], ["Tiny-Q8_0.gguf", PROJECTOR]),
        ([f"{REPOSITORY}:ud-q4_k_xl", "--no-projector"], ["Tiny-UD-Q4_K_XL.gguf"]),
        ([f"{REPOSITORY}:Tiny-Q4_K_S.gguf", "--no-projector"], ["Tiny-Q4_K_S.gguf"]),
        ([f"{REPOSITORY}:Q6_K", "--no-projector"], SHARDS),
    ],
)
def test_a_gguf_repository_gives_only_the_chosen_files(pack_command, hub, repository, arguments, expected):
    pack_command(*arguments, "--out", "out")
    assert names_in("out") == expected == sorted(Path(name).name for name in hub.downloaded)
    for path in Path("out").iterdir():
        assert not path.is_symlink()
        assert path.read_bytes() == next(repository.rglob(path.name)).read_bytes()


def test_nothing_is_downloaded_twice_and_the_last_download_serves_offline(pack_command, hub, repository):
    pack_command(REPOSITORY, "--out", "first")
    hub.downloaded.clear()
    pack_command(REPOSITORY, "--out", "second")
    assert hub.downloaded == []
    hub.shutdown()
    hub.server_close()
    assert "using the last download" in pack_command(REPOSITORY, "--out", "offline").err
    assert names_in("offline") == names_in("first")
    assert "Cannot reach the hub" in pack_command("acme/other", "--out", "other", status=3).err


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([f"{REPOSITORY}:Q5_K_M"], "Choose from: Q4_K_M, Q4_K_S, Q6_K, Q8_0, UD-Q4_K_XL."),
        ([f"{REPOSITORY}:Tiny-Q8.gguf"], "Did you mean 'Tiny-Q8_0.gguf'?"),
        ([f"{REPOSITORY}:Q8_0", "--quant", "Q4_K_M"], "given as 'Q4_K_M' and 'Q8_0'"),
        ([REPOSITORY, "--base", "acme/base"], "not a PEFT adapter"),
        ([REPOSITORY, "--imatrix", "absent.dat"], "no file absent.dat"),
        (["acme/absent"], "set HF_TOKEN"),
        (["./absent"], "no file or folder ./absent"),
        (["models/absent.gguf"], "no file or folder models/absent.gguf"),
        (["s3://bucket/model/"], "is in S3"),
        ([" "], "is empty"),
    ],
)
def test_refusals_come_before_any_download(pack_command, hub, repository, arguments, words):
    assert words in pack_command(*arguments, "--out", "out", status=2).err
    assert hub.downloaded == []
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("refusal", "status", "words"),
    [
        ((403, "GatedRepo"), 3, "Accept its terms"),
        ((404, "RevisionNotFound"), 2, "has no revision 'v9'"),
        ((503, ""), 3, "answered 503"),
    ],
)
def test_the_hubs_refusals(pack_command, hub, refusal, status, words):
    hub.refusal = refusal
    assert words in pack_command(REPOSITORY, "--revision", "v9", "--out", "out", status=status).err


@pytest.mark.parametrize(
    ("config", "arguments", "words"),
    [
        ("{}", ["--quant", "Q4_KM"], "Did you mean 'Q4_K_M'?"),
        ("{}", ["--quant", "IQ2_XS"], "needs an importance matrix"),
        ('{\n  "a": 1,\n}', [], "config.json:3:1"),
        ("[" * 100_000, [], "not a model's configuration"),
    ],
    ids=["misspelt", "no matrix", "bad JSON", "deep JSON"],
)
def test_weights_are_not_downloaded_for_a_conversion_that_cannot_work(pack_command, hub, config, arguments, words):
    (folder := hub.root / "acme/tiny").mkdir(parents=True)
    (folder / "config.json").write_text(config)
    (folder / "model.safetensors").write_bytes(b"weights")
    assert words in pack_command("acme/tiny", *arguments, "--out", "out", status=2).err
    assert "model.safetensors" not in hub.downloaded


def test_a_local_gguf_is_judged_by_its_header(pack_command):
    write_gguf(Path("in/model.gguf"), quant="Q4_0")
    write_projector(Path("in/eyes.gguf"))
    pack_command("in", "--quant", "q4_0", "--out", "out")
    assert names_in("out") == ["eyes.gguf", "model.gguf"]
    assert "is Q4_0 already" in pack_command("in", "--quant", "Q8_0", "--out", "other", status=2).err


def test_a_local_folder_of_several_models_needs_a_choice(pack_command):
    write_gguf(Path("in/a-Q4_K_M.gguf"))
    write_gguf(Path("in/b-Q8_0.gguf"))
    assert "a-Q4_K_M.gguf, b-Q8_0.gguf" in pack_command("in", "--out", "out", status=2).err
    pack_command("in", "--quant", "Q8_0", "--out", "out")
    assert names_in("out") == ["b-Q8_0.gguf"]


def test_a_blob_with_no_extension_gets_one(pack_command):
    pack_command(write_gguf(Path("sha256-1234")), "--out", "out")
    assert names_in("out") == ["sha256-1234.gguf"]


def test_broken_local_sources(pack_command):
    Path("in").mkdir()
    assert "holds no model" in pack_command("in", "--out", "out", status=2).err
    write_projector(Path("in/mmproj.gguf"))
    assert "a projector, but no model" in pack_command("in", "--out", "out", status=2).err
    assert "a projector, but no model" in pack_command("in/mmproj.gguf", "--out", "out", status=2).err
    write_gguf(Path("in/m.gguf"), shards=2)
    last = Path("in/m-00002-of-00002.gguf")
    last.write_bytes(last.read_bytes()[:-1])
    assert f"{last.name} is damaged or cut short" in pack_command("in", "--out", "out", status=2).err
    last.unlink()
    assert f"{last.name} is missing" in pack_command("in", "--out", "out", status=2).err
    last.symlink_to("gone")
    assert "which is missing" in pack_command("in", "--out", "out", status=2).err
    assert not Path("out").exists()


def test_an_adapter_whose_base_is_lost_asks_for_one(pack_command):
    Path("lora").mkdir()
    Path("lora/adapter_config.json").write_text(json.dumps({"base_model_name_or_path": "/trainer/base"}))
    Path("lora/adapter_model.safetensors").write_bytes(b"weights")
    assert "Pass --base" in pack_command("lora", "--out", "out", status=2).err
    assert "An adapter cannot be Q4_0" in pack_command("lora", "--quant", "Q4_0", "--out", "out", status=2).err


def test_the_converter_gets_one_copy_of_the_weights():
    settings = ["config.json", "tokenizer.model", "1_Pooling/config.json", "modeling_tiny.py"]
    weights = ["model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors", "2_Dense/model.safetensors"]
    others = ["pytorch_model.bin", "consolidated.safetensors", "onnx/model.onnx", "checkpoint-500/model.safetensors"]
    names = [*settings, *weights, *others, "original/params.json", "training_args.bin"]
    assert selection.settings_files(names) == settings
    assert selection.weight_files(names) == weights
    assert selection.weight_files(settings + others) == ["pytorch_model.bin"]


@pytest.mark.parametrize(
    ("name", "quant"),
    [
        ("llama-2-7b.Q4_K_M.gguf", "Q4_K_M"),
        ("qwen2.5-0.5b-instruct-fp16.gguf", "F16"),
        ("model-bf16.gguf", "BF16"),
        ("Qwen_Qwen3-8B-IQ4_XS.gguf", "IQ4_XS"),
        ("Q8_0/model-00001-of-00002.gguf", "Q8_0"),
        ("gemma-qat-q4_0-unquantized-F16.gguf", "F16"),
        ("Qwen3.gguf", None),
    ],
)
def test_quantization_in_a_name(name, quant):
    assert quants.in_name(name) == quant


@given(st.sampled_from(quants.ALL), st.sampled_from("-._"), st.booleans())
def test_every_quantization_is_found_again_in_a_name(quant, separator, lower):
    stem = f"Tiny-1B{separator}{quant.lower() if lower else quant}"
    assert (quants.in_name(f"{stem}.gguf"), quants.without_quant(stem)) == (quant, "Tiny-1B")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_as_windows_saves_it(tmp_path, encoding):
    config = {"text_config": {"architectures": ["Inner"]}, "architectures": ["Outer"], "author": "Zoë"}
    path = tmp_path / "config.json"
    path.write_text(json.dumps(config, indent=2, ensure_ascii=False), encoding, newline="\r\n")
    assert architectures(read_config(path)) == ["Outer", "Inner"]
    assert json.loads(without_bom(path, tmp_path / "copy").read_text("utf-8")) == config


@given(st.binary(max_size=40) | st.text('{}[]":,a1 \n', max_size=20).map(str.encode))
def test_any_config_is_read_or_refused(tmp_path, content):
    (tmp_path / "config.json").write_bytes(content)
    try:
        assert isinstance(read_config(tmp_path / "config.json"), dict)
    except BadInput as error:
        assert "config.json" in error.message


@pytest.mark.parametrize(
    ("status", "tail", "exit_status", "ending"),
    [
        (137, ["INFO: loading"], 3, "ran out of memory."),
        (1, ["OSError: [Errno 28] No space left on device"], 3, "filled the disk."),
        (1, ["ERROR:hf-to-gguf:Model Odd is not supported"], 2, "the architecture Odd."),
        (1, ["Traceback (most recent call last):", '  File "x.py"', "KeyError: 'a'"], 1, "failed:\nKeyError: 'a'"),
    ],
)
def test_a_tools_failure_in_our_words(status, tail, exit_status, ending):
    error = explain_failure("Converting", status, tail)
    assert error.exit_status == exit_status
    assert error.message.endswith(ending)
