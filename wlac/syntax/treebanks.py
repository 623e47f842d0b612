"""Treebank parsers: bracketed constituency trees, and supertags in columns."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import regex

from wlac.formats.files import InvalidFileError, read_lines
from wlac.syntax.config import TaggerKind
from wlac.syntax.trees import Constituent, TreebankSentence
from wlac.text.spacing import get_separator
from wlac.text.words import normalize_nfc

MAX_SENTENCE_WORD_TOKENS = 500
MAX_TREE_DEPTH = 100
PMB_SUPERTAG_COLUMN = 5

_TREE_ITEM_PATTERN = regex.compile(r"\(\s*[^\s()]*|\)|[^\s()]+")
_FUNCTION_TAG_PATTERN = regex.compile(r"(?<=^[^-=]+)[-=].*")
_JOINER_PATTERN = regex.compile(r"(?<=['’])[_~](?=\w)|(?<=[^\s_~])([_~])(?=[^\s_~])")
_CLITIC_PATTERN = regex.compile(r"(?i)n['’]t$|['’-]\p{L}")
_BRACKET_ESCAPES = dict(
    zip(["-LRB-", "-RRB-", "-LSB-", "-RSB-", "-LCB-", "-RCB-"], "()[]{}", strict=True)
)
_QUOTE_ESCAPES = {"``": '"', "''": '"'}
_QUOTED_CELL_PATTERN = regex.compile(r'^"(.+)"$')
_COLUMN_FORMAT_HINT = (
    "put the token first, separate columns by tabs or spaces, and select the tag with --column"
)
_ROOT_LABELS = ("", "ROOT", "TOP")


def read_treebank(
    path: Path, kind: TaggerKind, column: int | None = None
) -> list[TreebankSentence]:
    """Read trees for a chunker, or rows for a supertagger with the tag in 1-based `column`."""
    lines = enumerate(map(normalize_nfc, read_lines(path)), 1)
    sentences = list(
        _parse_trees(path, lines)
        if kind is TaggerKind.CHUNKER
        else _parse_supertag_rows(path, lines, column)
    )
    if not sentences:
        raise InvalidFileError(f"{path} has no sentences")
    tags = (constituent.label for sentence in sentences for constituent in sentence.constituents)
    if kind is TaggerKind.SUPERTAGGER and not any("/" in tag or "\\" in tag for tag in tags):
        raise InvalidFileError(
            f"{path}: none of its tags has a slash, as CCG supertags do; {_COLUMN_FORMAT_HINT}"
        )
    return sentences


class _Detokenizer:
    """Joins treebank tokens into running text, which is a tagger's input at inference."""

    def __init__(self) -> None:
        self.text = ""
        self._word_token_count = 0

    def add_word_token(self, token: str, label: str, location: str) -> Constituent:
        """Append `token` to `text` and return it as a leaf. `location` prefixes an error."""
        self._word_token_count += 1
        if self._word_token_count > MAX_SENTENCE_WORD_TOKENS:
            raise InvalidFileError(
                f"{location}: a sentence has over {MAX_SENTENCE_WORD_TOKENS} tokens"
            )
        token = (_BRACKET_ESCAPES | _QUOTE_ESCAPES).get(token, token)
        token = _JOINER_PATTERN.sub(lambda match: " " if match[1] else "", token)
        in_quotes = self.text.count('"') % 2
        if token == '"' and self.text and not in_quotes:
            self.text += " "
        elif not (_CLITIC_PATTERN.match(token) or (in_quotes and self.text.endswith('"'))):
            self.text += " " if self.text.endswith(" -") else get_separator(self.text, token, "")
        self.text += token
        return Constituent(label, len(self.text) - len(token), len(self.text))


def _parse_trees(path: Path, lines: Iterator[tuple[int, str]]) -> Iterator[TreebankSentence]:
    """Parse Penn Treebank brackets. A tree may span several lines."""
    detokenizer, start_line = _Detokenizer(), 0
    stack: list[tuple[str, list[Constituent], list[str]]] = []  # label, children, words
    for line_number, line in lines:
        location = f"{path}, line {line_number}"
        for item in _TREE_ITEM_PATTERN.findall(line) if stack or not line.startswith("#") else ():
            if item[0] == "(":
                label = _FUNCTION_TAG_PATTERN.sub("", item[1:].strip())
                if not stack:
                    start_line = line_number
                if (stack and label in _ROOT_LABELS) or len(stack) == MAX_TREE_DEPTH:
                    cause = f"is open or nests over {MAX_TREE_DEPTH} deep, or a label is missing"
                    raise InvalidFileError(f"{location}: the tree from line {start_line} {cause}")
                stack.append((label, [], []))
            elif not stack:
                raise InvalidFileError(
                    f"{location}: `{item[:30]}` is outside any tree, such as (NP (N tree))"
                )
            elif item != ")":
                stack[-1][2].append(item)
            else:
                label, nodes, words = stack.pop()
                if len(words) > (0 if nodes else 1):
                    raise InvalidFileError(
                        f"{location}: each word of this {label} needs its own (TAG word)"
                    )
                if words and label != "-NONE-":
                    nodes = [detokenizer.add_word_token(words[0], label, location)]
                elif nodes and label not in _ROOT_LABELS:
                    nodes = [Constituent(label, nodes[0].start, nodes[-1].end, nodes)]
                if stack:
                    stack[-1][1].extend(nodes)
                elif nodes:
                    yield TreebankSentence(detokenizer.text, nodes)
                    detokenizer = _Detokenizer()
    if stack:
        raise InvalidFileError(f"{path}, line {start_line}: this tree lacks a closing bracket")


def _parse_supertag_rows(
    path: Path, lines: Iterator[tuple[int, str]], column: int | None
) -> Iterator[TreebankSentence]:
    """Parse one token per line, with an empty line after each sentence."""
    column_count = 0
    for is_nonempty, group in groupby(lines, lambda line: bool(line[1])):
        detokenizer, leaves = _Detokenizer(), list[Constituent]()
        for line_number, line in group if is_nonempty else ():
            if line.startswith("#") and not (leaves or line.startswith("#\t")):
                continue
            location = f"{path}, line {line_number}"
            cells = line.split("\t" if "\t" in line else None)
            if not column_count and regex.match(r"\(\s*\(|\(\S+ \(", line):
                raise InvalidFileError(
                    f"{path} holds trees, which train a chunker and not a supertagger"
                )
            if len(leaves) == 1 and (detokenizer.text, cells[0]) == ("1", "2"):
                raise InvalidFileError(
                    f"{location} numbers its tokens; the first column must be the token"
                )
            column_count = column_count or len(cells)
            tag_column = column or (2 if column_count <= 2 else PMB_SUPERTAG_COLUMN)
            if len(cells) != column_count:
                raise InvalidFileError(
                    f"{location} has {len(cells)} columns, and those before have {column_count}"
                )
            if column_count < tag_column or not cells[tag_column - 1].strip():
                raise InvalidFileError(
                    f"{location} has no supertag in column {tag_column}; {_COLUMN_FORMAT_HINT}"
                )
            token = _QUOTED_CELL_PATTERN.sub(r"\1", cells[0].strip())
            tag = _QUOTED_CELL_PATTERN.sub(r"\1", cells[tag_column - 1].strip())
            leaves.append(detokenizer.add_word_token(token, tag, location))
        if leaves:
            yield TreebankSentence(detokenizer.text, leaves)
