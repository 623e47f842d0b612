"""Accelerators inside a word. That of `Or_dner` is otherwise read as part of an identifier."""

import regex

from wlac.text.inline import iter_inline_elements, mask_inline_elements

UNDERSCORED_WORD = regex.compile(r"\p{L}+_\p{Ll}+")
_INNER_MARK = regex.compile(r"(?<=\p{L})[&~](?=\p{Ll}++(?![\w=]))")


def resolve_target_accelerators(target: str, source: str) -> str:
    """Write `&` for the underscore of each word that `target` does not copy from `source`.

    Both texts are raw. This keeps all offsets, and term matching ignores the `&`.
    """
    if "_" not in target:
        return target
    characters = list(target)
    for element in iter_inline_elements(target, source):
        if UNDERSCORED_WORD.fullmatch(element.text) and element.text not in source:
            characters[element.start + element.text.index("_")] = "&"
    return "".join(characters)


def remove_target_accelerators(target: str, source: str) -> str:
    """Return `Ordner` for `Or_dner`, `Or&dner` and `Or~dner`. Both texts are raw."""
    target = resolve_target_accelerators(target, source)
    if not _INNER_MARK.search(target):
        return target
    masked_text = mask_inline_elements(target, list(iter_inline_elements(target, source)))
    offsets = {match.start() for match in _INNER_MARK.finditer(masked_text)}
    return "".join(character for offset, character in enumerate(target) if offset not in offsets)
