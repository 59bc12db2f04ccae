"""The manual points only at pages, files, commands and options that exist."""

import re
from pathlib import Path

import pytest
import typer

from harness.cli import app

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCE = re.compile(r"^```.*?^```$", re.DOTALL | re.MULTILINE)
CLI = typer.main.get_command(app)

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def prose(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    """As GitHub derives them from headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    for target in re.findall(r"\]\(([^)\s]+)\)", prose(page)):
        if "://" not in target:
            path, _, anchor = target.partition("#")
            yield ((page.parent / path).resolve() if path else page), anchor


def command_lines(text):
    """Whole lines in code blocks, and code spans that start with a command's name."""
    code = "\n".join(FENCE.findall(text)).replace("\\\n", " ")
    yield from re.findall(r"(?:^|[\s/])vram-harness +([a-z-].*)", code, re.MULTILINE)
    for span in re.findall(r"`([^`]+)`", FENCE.sub("", text)):
        first, *rest = span.split() or [""]
        if first == "vram-harness" or (first in CLI.commands and " -" in span):
            yield " ".join(rest) if first == "vram-harness" else span


def unknown_words(line):
    unquoted = re.sub(r"'[^']*'|\"[^\"]*\"", "TEXT", line)
    words = re.split(r" (?:--|#|\||>|&&) ", unquoted)[0].split()
    command = CLI
    while words and not words[0].startswith("-") and hasattr(command, "commands"):
        if (word := words.pop(0)) not in command.commands:
            return [word]
        command = command.commands[word]
    known = {"-h", "--help", *(flag for each in command.params for flag in each.opts)}
    flags = (re.match(r"\[?(--?[a-z][\w-]*)", word) for word in words)
    return [flag[1] for flag in flags if flag and flag[1] not in known]


@each_page
def test_links_resolve(page):
    broken = [
        f"{file}#{anchor}"
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


@each_page
def test_command_lines_use_what_exists(page):
    lines = command_lines(page.read_text(encoding="utf-8"))
    assert {line: words for line in lines if (words := unknown_words(line))} == {}


def test_a_wrong_command_or_option_is_noticed():
    page = (
        "```\n$ vram-harness bisect releases m.yaml \\\n  --python p\n"
        "vram-harness record -- job --own\n```\n`vram-harness rnu`, `boundary --stacks`"
    )
    found = [unknown_words(line) for line in command_lines(page)]
    assert found == [["--python"], [], ["rnu"], ["--stacks"]]


def test_the_index_lists_every_page():
    index = ROOT / "docs/README.md"
    assert set(PAGES[1:]) - {index, *(file for file, _ in links(index))} == set()
