"""The manual's links lead somewhere, and its commands parse."""

import importlib
import re
import shlex
from itertools import groupby
from pathlib import Path

import pytest

from dlc import cli

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CODE_BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)


def prose(page):
    return CODE_BLOCK.sub("", page.read_text())


def relative_links(page):
    return re.findall(r"\]\((?![a-z]+:)([^)\s]+)\)", prose(page))


def anchors(page):
    """As GitHub derives them from the headings."""
    headings = re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def commands(page):
    """The arguments of each `dlc` in a shell block."""
    for language, block in CODE_BLOCK.findall(page.read_text()):
        for line in block.replace("\\\n", " ").splitlines() if language in ("", "sh") else ():
            words = shlex.split(line, comments=True) if "dlc " in line else ()
            for _, group in groupby(words, key=lambda word: word in ("&&", "||", "|", ";", ">")):
                if "dlc" in (command := list(group)):
                    yield command[command.index("dlc") + 1 :]


COMMANDS = [
    pytest.param(arguments, id=f"{page.name}: {' '.join(arguments)}") for page in PAGES for arguments in commands(page)
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    assert [link for link in relative_links(page) if not resolves(link, page)] == []


def test_the_readme_links_to_every_page():
    readme, *others = PAGES
    assert set(others) <= {ROOT / link.partition("#")[0] for link in relative_links(readme)}


def test_the_commands_are_found():
    assert {"build", "test", "run", "publish", "deploy"} <= {command.values[0][0] for command in COMMANDS}


@pytest.mark.parametrize("arguments", COMMANDS)
def test_a_command_parses(arguments, monkeypatch):
    parsed = []
    monkeypatch.setattr(importlib.import_module(f"dlc.cli.{arguments[0]}"), "run", parsed.append)
    monkeypatch.setattr(cli.signal, "signal", lambda *_: None)
    assert cli.main(arguments) == 0
    assert len(parsed) == 1
