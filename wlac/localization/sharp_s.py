"""Conversion between the Swiss spelling, which has `ss` for every `ß`, and the model's."""

import regex

SWISS_TAG = regex.compile(r"de(?:-\w+)*-(?:CH|LI)(?:-\w+)*")

_STEMS = (
    r"(?:stra|gr[oöuü]|f[uü]|sü|spa|st[oö]|bl[oö]|gefä|gemä|verga|besa|\bsa|\bso|preu|strau"
    r"|hei|wei|bei|schmei|schwei|flei|rei|drei|schei|lie|gie|schie|nie|spie|hie|stie|sprie|grie)"
)
_SHARP_S = regex.compile(
    rf"(?i)(?<={_STEMS})(?<!(?:[kp]|\bab)rei|(?:be|hin|aus|nach|ver)wei)ss(?!ch|p)"
    r"|(?<=\b(?:dr|ver)?[aä]u)ss(?=er(?!ie)|en(?![dk]))|(?<=mä)ss(?=ig)"
    r"|(?<=ma)ss(?=nahm|st[aä]b|geb|geschn|los|\b)|(?<=(?:der|einiger|gleicher|gewisser)ma)ss"
)
"""The common stems with `ß`. Any other word is left as it is."""
_PARTIAL_SHARP_S = regex.compile(rf"(?ir)(?:{_STEMS}|\b(?:dr)?[aä]u|m[aä])(ss?)")
_UPPERCASE_CONTEXT = regex.compile(r"(?<=\p{Lu}{2})ß|ẞ")


def remove_sharp_s(text: str) -> str:
    return _UPPERCASE_CONTEXT.sub("SS", text).replace("ß", "ss")


def restore_sharp_s(text: str) -> str:
    """Return `Straße` for `Strasse`. `SS` stays, since a model reads truecased text."""
    if "ss" not in text:
        return text
    return _SHARP_S.sub(lambda match: "ß" if match[0] == "ss" else match[0], text)


def find_prefix_spellings(typed_prefix: str) -> list[str]:
    """Return `typed_prefix`, then its spellings with `ß`. A final `s` may be half of one."""
    spellings = [typed_prefix, restored := restore_sharp_s(typed_prefix)]
    if match := _PARTIAL_SHARP_S.match(restored):
        spellings.append(f"{restored[: match.start(1)]}ß")
    return list(dict.fromkeys(spellings))
