"""The conjugation of German verbs. All arguments are in lowercase."""

from typing import NamedTuple

import regex

_STRONG_VERB_TABLE = """
befehlen:befiehl,befahl,befohlen bieten:biet,bot,boten binden:bind,band,bunden
bitten:bitt,bat,beten bleiben:bleib,blieb,blieben brechen:brich,brach,brochen
bringen:bring,brachte,bracht denken:denk,dachte,dacht empfehlen:empfiehl,empfahl,empfohlen
essen:iss,aß,gessen fahren:fähr,fuhr,fahren fallen:fäll,fiel,fallen fangen:fäng,fing,fangen
finden:find,fand,funden geben:gib,gab,geben gehen:geh,ging,gangen gelten:gilt,galt,golten
ginnen:ginn,gann,gonnen gleichen:gleich,glich,glichen greifen:greif,griff,griffen
halten:hält,hielt,halten heben:heb,hob,hoben helfen:hilf,half,holfen kennen:kenn,kannte,kannt
kommen:komm,kam,kommen laden:läd,lud,laden lassen:läss,ließ,lassen laufen:läuf,lief,laufen
leihen:leih,lieh,liehen lesen:lies,las,lesen liegen:lieg,lag,legen lieren:lier,lor,loren
meiden:meid,mied,mieden messen:miss,maß,messen nehmen:nimm,nahm,nommen nennen:nenn,nannte,nannt
raten:rät,riet,raten rufen:ruf,rief,rufen scheiden:scheid,schied,schieden
scheinen:schein,schien,schienen schieben:schieb,schob,schoben schlafen:schläf,schlief,schlafen
schlagen:schläg,schlug,schlagen schließen:schließ,schloss,schlossen
schneiden:schneid,schnitt,schnitten schreiben:schreib,schrieb,schrieben
schreiten:schreit,schritt,schritten sehen:sieh,sah,sehen senden:send,sandte,sandt
sitzen:sitz,saß,sessen sprechen:sprich,sprach,sprochen springen:spring,sprang,sprungen
stehen:steh,stand,standen stehlen:stiehl,stahl,stohlen steigen:steig,stieg,stiegen
sterben:stirb,starb,storben stoßen:stöß,stieß,stoßen tragen:träg,trug,tragen
treffen:triff,traf,troffen treiben:treib,trieb,trieben treten:tritt,trat,treten
vergessen:vergiss,vergaß,vergessen wachsen:wächs,wuchs,wachsen waschen:wäsch,wusch,waschen
weisen:weis,wies,wiesen wenden:wend,wandte,wandt werben:wirb,warb,worben werfen:wirf,warf,worfen
winnen:winn,wann,wonnen ziehen:zieh,zog,zogen zwingen:zwing,zwang,zwungen
"""
"""Infinitive: `StrongStems`. Each may follow prefixes."""
_STRONG_VERBS = {
    verb.removesuffix("en"): stems.split(",")
    for verb, stems in (row.split(":") for row in _STRONG_VERB_TABLE.split())
}
STEMS_BY_PRESENT_STEM = {present: stem for stem, (present, *_) in _STRONG_VERBS.items()}
"""`geb` for `gib`, and `halt` for `hält`."""

UNSTRESSED_PREFIX = r"(?:be|emp|ent|er|ge|hinter|miss|über|unter|ver|wider|zer)"
PARTICLE = (
    r"(?:ab|an|auf|aus|bei|bereit|dar|durch|ein|fest|fort|frei|(?:her|hin)(?:an|auf|aus|ein|unter"
    r"|vor|zu)?|hoch|los|mit|nach|statt|teil|um|vor|weg|weiter|wieder(?:her)?|zu(?:rück|sammen)?)"
)
_STRONG_STEM = regex.compile(
    rf"((?:{PARTICLE}|{UNSTRESSED_PREFIX}){{0,2}}?)(\L<stems>)", stems=list(_STRONG_VERBS)
)
_WEAK_STEMS = frozenset({"beauftrag", "beantrag", "veranlass"})
"""They only look like prefixes and a strong stem."""
_SHORT_IMPERATIVES = frozenset({"geh", "hör", "komm", "lass", "mach", "sag", "schau", "tu"})
_STEM_WITH_LINKING_VOWEL = regex.compile(r"(?:[dt]|(?:[^aeiouäöülrhmn]|ch)[mn])$")


class StrongStems(NamedTuple):
    present: str
    """That of `du` and `er`."""
    preterite: str
    participle: str
    """Without ge-."""


def get_stem(infinitive: str) -> str:
    return infinitive.removesuffix("n" if infinitive.endswith(("eln", "ern", "tun")) else "en")


def find_strong_stems(stem: str) -> StrongStems | None:
    """Return None if `stem` is that of a weak verb."""
    if stem in _WEAK_STEMS or not (match := _STRONG_STEM.fullmatch(stem)):
        return None
    return StrongStems(*(match[1] + each for each in _STRONG_VERBS[match[2]]))


def add_linking_vowel(stem: str) -> str:
    """Return `stem` as it precedes -t and -st: `öffne` for `öffn`."""
    return stem + "e" * bool(_STEM_WITH_LINKING_VOWEL.search(stem))


def build_second_person(stem: str) -> str:
    """Return the present indicative for `du`."""
    stem = _find_changed_stem(stem) or add_linking_vowel(stem)
    return stem + ("t" if stem.endswith(("s", "ß", "x", "z")) else "st")


def build_third_person(stem: str) -> str:
    """Return the present indicative for `er`."""
    changed_stem = _find_changed_stem(stem)
    return (changed_stem.removesuffix("t") if changed_stem else add_linking_vowel(stem)) + "t"


def build_imperative(infinitive: str) -> str:
    """Return the imperative for `du`: `öffne` for `öffnen`, and `gib` for `geben`."""
    stem = get_stem(infinitive)
    if (changed_stem := _find_changed_stem(stem)) and changed_stem.count("i") > stem.count("i"):
        return changed_stem
    if stem in _SHORT_IMPERATIVES:
        return stem
    return f"{stem[:-2]}le" if infinitive.endswith("eln") else f"{stem}e"


def _find_changed_stem(stem: str) -> str | None:
    """Return the present stem of a strong verb, if it differs from `stem`."""
    strong_stems = find_strong_stems(stem)
    return strong_stems.present if strong_stems and strong_stems.present != stem else None
