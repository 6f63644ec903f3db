from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dlc.config import developer, developer_edit, suites
from dlc.config.developer_keys import DEFAULTS, INAPPLICABLE, SECTION_OF
from dlc.errors import BadInput

SEVEN = ("sanity", "security", "ec2", "ecs", "eks", "sagemaker", "sagemaker-local")


def test_a_folder_with_no_file_has_the_seven_suites():
    config = developer.load()
    assert (config.suites, config.changed, config.builds) == (SEVEN, (), True)


def test_switches_choose_the_suites_behind_them():
    off = "".join(f"{switch} = false\n" for name, switch in suites.STANDARD.items() if name not in ("sanity", "ec2"))
    config = developer.parse(f"[test]\n{off}ec2_tests_on_heavy_instances = true\nsagemaker_benchmark_tests = true")
    assert config.suites == ("sanity", "ec2", "benchmark")
    assert config.image_suites == ("sanity", "variants", "ec2", "server", "matrix", "upstream")


def test_the_aws_file_loads_quietly_and_builds_nothing(sample):
    config = developer.parse(sample("aws_config.toml"))
    assert (config.suites, config.warnings, config.builds) == (SEVEN, (), False)


@pytest.mark.parametrize(("word", "chosen"), [("off", ()), ("standard", ("sagemaker",)), ("RC", ("rc",))])
def test_older_aws_files_name_the_remote_suite_with_a_word(word, chosen):
    config = developer.parse(f'[test]\nsagemaker_remote_tests = "{word}"')
    assert tuple(name for name in config.suites if name in ("sagemaker", "rc")) == chosen


@pytest.mark.parametrize("key", INAPPLICABLE)
def test_a_switch_that_cannot_apply_says_so(key):
    value = '"x"' if DEFAULTS[key] == "" else str(not DEFAULTS[key]).lower()
    (warning,) = developer.parse(f"[{SECTION_OF[key]}]\n{key} = {value}").warnings
    assert f":2:1: '{key}' does not apply to llama.cpp" in warning


def test_other_frameworks_are_named_and_not_built():
    text = '[build]\nbuild_frameworks = ["pytorch"]\n[buildspec_override]\ndlc-pr-pytorch-training = "a.yml"'
    config = developer.parse(text)
    assert (config.builds, config.buildspecs) == (False, {})
    assert ["'pytorch'" in config.warnings[0], "not a llama.cpp job" in config.warnings[1]] == [True, True]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_with_loose_spelling_reads_the_same(encoding):
    text = '[Test]\r\n  EKS-Tests =\xa0" False "  \r\n[build]\r\nbuild_frameworks = [" LlamaCpp"]\r\n'
    Path(developer.FILE_NAME).write_bytes(text.encode(encoding))
    assert developer.load().changed == ("eks_tests",)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[test]\nsanity_test = false", ":2:1: Unknown key 'sanity_test'. Did you mean 'sanity_tests'?"),
        ("[tests]\nsanity_tests = false", ":1:2: Unknown section [tests]. Did you mean 'test'?"),
        ("[build]\nsanity_tests = false", ":2:1: 'sanity_tests' does not belong in [build]. Move it under [test]."),
        ("[buildspec_override]\ndo_build = false", "Move it under [build]."),
        ("do_build = false", "outside every section. Move it under [build]."),
        ("[test]\nsanity_tests = False", ":2:16: This is not valid TOML"),
        ('[test]\nsanity_tests = "maybe"', "Give true or false."),
        ("[test]\nsanity_tests = true\nSanity_Tests = false", ":3:1: 'Sanity_Tests' is already set on line 2."),
        ('[build]\nbuild_frameworks = "llamacpp"', "Give a list"),
        ("[buildspec_override]\ndlc-pr-llamacpp = [1]", "the path of one buildspec"),
        ('[test]\nsagemaker_remote_efa_instance_type = "p5"', "Write it as ml.p5.48xlarge."),
        ("version = 2", "Upgrade dlc."),
        pytest.param("a = " + "[" * 5000, "nested too deeply", id="deep"),
    ],
)
def test_a_mistake_gets_its_place_and_its_fix(text, message):
    with pytest.raises(BadInput) as caught:
        developer.parse(text)
    assert message in caught.value.message


_PIECES = [*DEFAULTS, "\n[test]\n", "\n[dev]\n", "\n[[build]]\n", " = ", "true", '"x"', "[]", "{", "}", ".", "\n", "1"]


@given(st.lists(st.sampled_from(_PIECES) | st.text(max_size=3), max_size=12).map("".join))
def test_any_text_is_read_or_refused_and_what_is_read_can_be_restored(text):
    with suppress(BadInput):
        developer.parse(text)
        assert developer.parse(developer_edit.restored(text)).changed == ()


@given(st.sets(st.sampled_from(list(suites.SWITCHES))), st.lists(st.text('ab/\\" é', min_size=1).map("x{}x".format)))
def test_an_edit_reads_back_and_is_undone_to_the_byte(names, buildspecs):
    original = developer_edit.template()
    edited = developer_edit.with_suites(developer_edit.with_buildspecs(original, buildspecs), names)
    config = developer.parse(edited)
    assert (set(config.suites), list(config.buildspecs.values())) == (names, buildspecs)
    assert developer_edit.restored(edited) == original
