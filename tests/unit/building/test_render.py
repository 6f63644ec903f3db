import re
import shlex
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dlc.build.isolation import isolate
from dlc.build.render import render


def stage(dockerfile, name):
    return re.search(rf"^FROM [^\n]* AS {name}$.*?(?=^FROM )", dockerfile, re.M | re.S)[0].rpartition("\n\n")[0]


def test_check_fails_on_drift_and_render_mends_it(dlc):
    assert dlc("render", "--check").status == 1
    assert not Path("dockerfiles").exists()
    assert dlc("render").status == 0
    Path("dockerfiles/cpu.amd64.Dockerfile").write_text("FROM scratch\n")
    assert "Out of date: dockerfiles/cpu.amd64.Dockerfile." in dlc("render", "--check").err
    assert dlc("render").out == "Wrote dockerfiles/cpu.amd64.Dockerfile\n"


def test_a_dockerfile_goes_with_its_buildspec_and_a_users_own_stays(dlc):
    Path("buildspecs").mkdir()
    Path("buildspecs/old.yml").write_text("version: 1\nvariants: haswell")
    dlc("render")
    assert [path.name for path in Path("dockerfiles").glob("old.*")] == ["old.amd64.Dockerfile"]
    Path("dockerfiles/own.Dockerfile").write_text("FROM scratch\n")
    Path("buildspecs/old.yml").unlink()
    assert dlc("render", "--check").status == 1
    assert dlc("render").out == "Removed dockerfiles/old.amd64.Dockerfile\n"


@pytest.mark.parametrize(
    "text", ["labels: {a: b}\ntags: x", "flavour: debug", "packages: ffmpeg", "tools: llama-cli", "target: cuda"]
)
def test_these_settings_recompile_neither_ggml_nor_llama(plan, text):
    for name in ("toolchain", "ggml", "llama"):
        assert stage(render(plan(text)), name) == stage(render(plan()), name)


def test_the_long_compiles_never_see_the_server_layer_or_the_network_settings(plan):
    for name in ("ggml", "llama"):
        assert not re.search(r"COPY server|type=secret", stage(render(plan()), name))


def test_ffmpeg_and_a_shell_come_only_on_request(plan):
    assert not re.search("ffmpeg|busybox", render(plan()))
    assert "ffmpeg:amd64 busybox-static:amd64" in stage(render(plan("packages: ffmpeg\nflavour: debug")), "system")


@given(value=st.text("a $`'\"\\;&#<{}", min_size=1).map(lambda text: f"x{text}".strip()))
def test_a_cmake_value_stays_one_word_of_the_command(plan, value):
    command = stage(render(plan("", f"cmake.GGML_X={value}")), "ggml").partition("RUN ")[2]
    assert f"-DGGML_X={value}" in shlex.split(command.replace("\\\n", ""))


def test_an_isolated_build_shares_no_step_and_no_cache_mount(plan):
    dockerfile = isolate(render(plan("target: cuda")), "t0ken", compiler_cache=False)
    assert set(re.findall(r"type=cache,\S*id=([^\s,]+)", dockerfile)) == {
        "dlc-ccache-amd64.t0ken",
        "dlc-ccache-cuda.t0ken",
    }
    after_each_from = re.findall(r"^FROM .*\n(.*\n.*)", dockerfile, re.M)
    assert set(after_each_from) == {"ARG DLC_ISOLATED=t0ken\nARG CCACHE_DISABLE=1"}


def test_a_users_dockerfile_is_isolated_too():
    dockerfile = "from debian as a\nRUN --mount=target=/pip,type=cache python -c '\\\nfrom os import path'\n"
    lines = isolate(dockerfile, "t0ken", compiler_cache=True).splitlines()
    assert lines[1] == "ARG DLC_ISOLATED=t0ken"
    assert re.match(r"RUN --mount=target=/pip,type=cache,id=\w+\.t0ken python", lines[2])
    assert lines[3:] == ["from os import path'"]
