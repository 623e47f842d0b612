"""Checks the links, repository paths and `wlac` commands of the documentation."""

import re
import shlex
from collections import Counter
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt
from typer.main import get_command

from wlac.cli.main import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
ROOT_COMMAND = get_command(app)

REPOSITORY_PATH_PATTERN = re.compile(
    r"(?:\.ci|deploy|docs|export|integrations|loadtest|models|server|tests|wlac)/[\w./-]*"
    r"|[\w./-]+\.(?:py|md|js|java|toml|cfg|yml|yaml)"
)
"""A path under a top-level directory, or any source file. Both are relative to `ROOT`."""
COMMAND_PATTERN = re.compile(r"(?:^|[;&|]|\bdo | -m )\s*wlac +(.*?)(?=$|[;&|>])", re.MULTILINE)
"""Captures the arguments of `wlac` in command position, up to the next shell operator."""

for_each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def parse_tokens(page):
    """Return the block tokens of `page`, each followed by its inline tokens."""
    blocks = MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))
    return [token for block in blocks for token in (block, *(block.children or ()))]


def collect_anchors(page):
    """Return the anchors that GitHub generates for the headings of `page`."""
    tokens = parse_tokens(page)
    slug_counts = Counter(
        re.sub(r"[^\w -]", "", tokens[index + 1].content.lower()).replace(" ", "-")
        for index, token in enumerate(tokens)
        if token.type == "heading_open"
    )
    return {
        f"{slug}-{index}" if index else slug
        for slug, count in slug_counts.items()
        for index in range(count)
    }


def collect_relative_links(page):
    """Return the target path and anchor of each relative link and image in `page`."""
    urls = (token.attrGet("href") or token.attrGet("src") for token in parse_tokens(page))
    return [
        ((page.parent / unquote(url.path)).resolve() if url.path else page, unquote(url.fragment))
        for url in map(urlsplit, filter(None, urls))
        if not (url.scheme or url.netloc)
    ]


def find_command_errors(script):
    """Return the unknown subcommands and options of the `wlac` commands in `script`."""
    errors = []
    for command_line in COMMAND_PATTERN.findall(script.replace("\\\n", " ")):
        command, arguments = ROOT_COMMAND, shlex.split(command_line, comments=True)
        for name in takewhile(lambda argument: not argument.startswith("-"), arguments):
            if not hasattr(command, "commands"):
                break
            if name not in command.commands:
                errors.append(f"wlac {command_line}: unknown command {name}")
                break
            command = command.commands[name]
        known_options = {"--help"}.union(
            *(parameter.opts + parameter.secondary_opts for parameter in command.params)
        )
        errors += [
            f"wlac {command_line}: unknown option {argument}"
            for argument in arguments
            if argument.startswith("--") and argument.partition("=")[0] not in known_options
        ]
    return errors


@for_each_page
def test_relative_links_resolve(page):
    broken_links = [
        f"{path}#{anchor}"
        for path, anchor in collect_relative_links(page)
        if not path.exists() or (anchor and anchor not in collect_anchors(path))
    ]
    assert broken_links == []


@for_each_page
def test_repository_paths_exist(page):
    code_spans = [token.content for token in parse_tokens(page) if token.type == "code_inline"]
    paths = filter(REPOSITORY_PATH_PATTERN.fullmatch, code_spans)
    assert [path for path in paths if not (ROOT / path).exists()] == []


@for_each_page
def test_commands_and_options_exist(page):
    code_types = ("fence", "code_block", "code_inline")
    scripts = [token.content for token in parse_tokens(page) if token.type in code_types]
    assert [error for script in scripts for error in find_command_errors(script)] == []


def test_readme_links_to_every_page():
    linked_paths = {path for path, _ in collect_relative_links(ROOT / "README.md")}
    assert {page.resolve() for page in (ROOT / "docs").rglob("*.md")} <= linked_paths


@pytest.mark.parametrize(
    ("script", "expected_error_count"),
    [
        ("wlac serve --no-idle-work --port=1  # --comment", 0),
        ("docker build -t wlac . --unknown", 0),
        ("wlac unknown", 1),
        ("wlac project unknown", 1),
        ("wlac project list --glossary", 1),
        ("wlac serve \\\n  --unknown", 1),
        ("wlac serve --unknown & wlac serve --unknown &", 2),
        ("for name in a b; do wlac export $name --unknown; done", 1),
        ("torchrun --standalone -m wlac train --unknown", 1),
    ],
)
def test_command_check_reports_unknown_names(script, expected_error_count):
    assert len(find_command_errors(script)) == expected_error_count
