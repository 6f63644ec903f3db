import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dlc.config.settings import read_settings, write_settings
from dlc.errors import BadInput

CLEAN = {"SM_LLAMACPP_THREADS": "2", "SM_LLAMACPP_FLASH_ATTN": "on"}


def read(folder, text):
    (folder / "s.yml").write_bytes(text.encode())
    return read_settings(folder / "s.yml")


def test_what_is_written_reads_back(tmp_path):
    write_settings(tmp_path / "s.yml", {"threads": 2, "flash-attn": "on"}, "two\nlines")
    assert read_settings(tmp_path / "s.yml") == CLEAN


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffversion: 1\r\nflags:\r\n  threads: 2 \r\n  flash-attn: on",
        "Version: '1'\nFLAGS:\n  --threads: ' 2'\n  Flash_Attn: on\n",
        '{"version": 1, "flags": {"SM_LLAMACPP_THREADS": 2, "flash-attn": "on"}}',
    ],
)
def test_a_file_reads_as_people_save_it(tmp_path, text):
    assert read(tmp_path, text) == CLEAN


def test_a_value_arrives_unchanged(tmp_path):
    value = "a\N{NO-BREAK SPACE}b \N{WOMAN}\N{ZERO WIDTH JOINER}\N{ROCKET} $HOME 1.10"
    assert read(tmp_path, f"version: 1\nflags:\n  alias: {value}") == {"SM_LLAMACPP_ALIAS": value}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "a mapping of keys"),
        ("flags: {}", "'version' is missing"),
        ("version: 2\nnew: 1", "reads version 1, not '2'"),
        ("version: 1\nflag: {}", "s.yml:2:1: Unknown key 'flag'. Did you mean 'flags'"),
        ("version: 1\nflags: {}\nFlags: {}", "are one key"),
        ("version: 1\nflags: [a]", "must map names"),
        ("version: 1\nflags:\n  -t: 2", "s.yml:3:3: '-t' is not a flag's name"),
        ("version: 1\nflags:\n  threads:", "needs a single value"),
        ("version: 1\nflags:\n  ctx-size: 1\n  ctx_size: 2", "s.yml:4:3: 'ctx-size' is set twice"),
        ('version: 1\nflags:\n  alias: "a\\nb"', "one line"),
        (f"version: 1\nflags:\n  alias: {'a' * 1025}", "at most 1024 bytes"),
    ],
)
def test_a_mistake_is_named_with_its_place(tmp_path, text, cause):
    with pytest.raises(BadInput, match=cause):
        read(tmp_path, text)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.text("ab-_: \n[]{}'\"\\0u#&*"))
def test_any_flags_are_refused_or_make_valid_variables(tmp_path_factory, text):
    try:
        environment = read(tmp_path_factory.getbasetemp(), f"version: 1\nflags:\n  {text}")
    except BadInput:
        return
    assert all(name.isidentifier() and not {"\n", "\0"} & set(value) for name, value in environment.items())
