"""English inflection."""

import regex

from wlac.terminology.word_forms import Inflection, WordForms

_IRREGULAR_PLURAL_TABLE = """
child:children criterion:criteria curriculum:curricula foot:feet formula:formulae goose:geese
man:men medium:media mouse:mice person:people phenomenon:phenomena schema:schemata tooth:teeth
woman:women appendix:appendices half:halves index:indices knife:knives leaf:leaves life:lives
matrix:matrices shelf:shelves vertex:vertices
"""
_IRREGULAR_PAST_TABLE = """
begin:began,begun bend:bent bind:bound break:broke,broken bring:brought build:built buy:bought
catch:caught choose:chose,chosen draw:drew,drawn drive:drove,driven fall:fell,fallen feed:fed
find:found forbid:forbade,forbidden forget:forgot,forgotten freeze:froze,frozen get:got,gotten
give:gave,given go:went,gone grow:grew,grown hang:hung hide:hid,hidden hold:held keep:kept
know:knew,known lead:led lend:lent lose:lost make:made meet:met override:overrode,overridden
overwrite:overwrote,overwritten pay:paid rebuild:rebuilt run:ran say:said seek:sought sell:sold
send:sent show:shown speak:spoke,spoken spend:spent steal:stole,stolen take:took,taken teach:taught
tell:told throw:threw,thrown undo:undid,undone wear:wore,worn win:won withdraw:withdrew,withdrawn
write:wrote,written
"""
_PLURAL_RULES = (
    (r"(?<=[^aeiou])y$", "ies"),
    (r"(?<=[sxzo]|[cs]h)$", "es"),
    (r"(?<![sxz]|sh|[^aeiou]y)$", "s"),
    (r"(?<=..s)is$", "es"),
)
_DOUBLED_CONSONANT = regex.compile(r"(?<![aeiou])[aeiou][bdglmnprt]$")
_SYLLABLE = regex.compile(r"[aeiouy]+")


def _parse_table(table: str) -> dict[str, list[str]]:
    rows = (row.split(":") for row in table.split())
    return {lemma: forms.split(",") for lemma, forms in rows}


_IRREGULAR_PLURALS = _parse_table(_IRREGULAR_PLURAL_TABLE)
_IRREGULAR_PASTS = _parse_table(_IRREGULAR_PAST_TABLE)
IRREGULAR_LEMMAS = {
    form: lemma
    for table in (_IRREGULAR_PLURALS, _IRREGULAR_PASTS)
    for lemma, forms in table.items()
    for form in forms
}


def generate_forms(word: str) -> WordForms:
    """Return the forms that `word` has as a noun or as a verb, in lowercase."""
    word = word.lower()
    plurals = [regex.sub(*rule, word) for rule in _PLURAL_RULES] + _IRREGULAR_PLURALS.get(word, [])
    stems = [word.removesuffix("e")]
    if _DOUBLED_CONSONANT.search(word):  # always in one syllable; otherwise it depends on stress
        stems = [word + word[-1], *stems[: len(_SYLLABLE.findall(word)) - 1]]
    pasts = [regex.sub(r"(?<=[^aeiou])y$", "i", stem) + "ed" for stem in stems]
    gerunds = [stem + "ing" for stem in ([word] if word.endswith("ee") else stems)]
    forms = dict.fromkeys(plurals, Inflection.PLURAL)
    if len(word) > 2 or word in _IRREGULAR_PASTS:
        forms |= dict.fromkeys(_IRREGULAR_PASTS.get(word, []) + pasts, Inflection.PARTICIPLE)
        forms |= dict.fromkeys(gerunds, Inflection.GERUND)
    return forms | {word: Inflection.NONE}
