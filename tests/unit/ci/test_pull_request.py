from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dlc.config import pull_request, suites
from dlc.config.pull_request import Commands, parse
from dlc.errors import BadInput


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    (tmp_path / "repository/images").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "repository")
    for name in ("images/a.yml", "notes.txt", "../outside.yml"):
        Path(name).touch()
    Path("link.yml").symlink_to("../outside.yml")


@pytest.mark.parametrize(
    "text",
    [
        "/buildspec images/a.yml\n/tests sanity sagemaker-local",
        "Faster.\r\n\r\n```\r\n/buildspec images/a.yml\r\n/tests sanity sagemaker-local \r\n```\r\n",
        "\ufeff /BuildSpec\t`images\\a.yml`\n\u200b/tests:\u00a0SageMaker_Local_Tests, Sanity  # enough",
        "/tests sanity <!-- ec2 -->\r/tests sagemaker-local sanity\r/buildspec ./images/a.yml images/a",
    ],
)
def test_commands_as_people_type_them(text):
    assert parse(text) == Commands(("images/a.yml",), ("sanity", "sagemaker-local"))


@pytest.mark.parametrize(
    "text",
    [
        "",
        "# /buildspec <buildspec_path>\n#/tests <test_list>",
        "- `# /tests <test_list>`\n  - e.g.: `# /tests sanity`",
        "<!--\n/tests sanity\n-->",
        "See /tests sanity in the docs.\n/tests/unit/test_a.py changed.",
    ],
)
def test_comments_and_prose_command_nothing(text):
    assert parse(text) == Commands()


@pytest.mark.parametrize("line", ["/test sanity", "- /tests sanity", "> /tests sanity", "`/tests sanity`"])
def test_a_near_miss_is_pointed_out(line):
    commands = parse(f"<!--\n-->\n{line}", origin="body")
    assert commands == Commands(
        warnings=("body:3:1: This line is not a command. To make it one, start it with /tests.",)
    )


def test_a_bare_name_may_be_one_of_dlcs_own():
    assert parse("/buildspec cuda.yml").buildspecs == ("cuda.yml",)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("/tests sanity secuirty", "Did you mean 'security'?"),
        ("/tests", "names nothing"),
        ("/tests sanity; id", "no suite 'sanity;'"),
        ("/tests" + " ec2" * 65, "limit of 64"),
        ("/buildspec <buildspec_path>", "not a buildspec's path"),
        ("/buildspec $(id).yml", "not a buildspec's path"),
        ("/buildspec --help", "not a buildspec's path"),
        ("/buildspec images/b.yml", "There is no buildspec"),
        ("/buildspec notes.txt", "ends in .yml"),
        ("/buildspec ../outside.yml", "outside the repository"),
        ("/buildspec /nowhere/a.yml", "outside the repository"),
        ("/buildspec link.yml", "outside the repository"),
        ("/buildspec link", "outside the repository"),
    ],
)
def test_a_bad_command_is_refused_with_its_line(line, message):
    with pytest.raises(BadInput) as caught:
        parse(f"Intro\n{line}", origin="body")
    assert caught.value.message.startswith("body:2:1: ")
    assert message in caught.value.message


def test_the_length_is_limited():
    with pytest.raises(BadInput, match="longer than the limit"):
        parse("x" * (pull_request.MAX_CHARACTERS + 1))


_PIECES = ["\n/tests ", "\n/buildspec ", "sanity", "images/a.yml", "../", "link.yml", " ", "#", "<!--", "-->", "\r"]


@given(st.lists(st.sampled_from(_PIECES) | st.text(max_size=4), max_size=10).map("".join))
def test_any_text_yields_only_known_names(text):
    with suppress(BadInput):
        commands = parse(text)
        assert set(commands.buildspecs) <= {"images/a.yml"}
        assert set(commands.suites) <= set(suites.SWITCHES)
