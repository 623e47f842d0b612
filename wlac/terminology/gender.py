"""The grammatical gender of a term, and the determiners that agree with it."""

import regex

from wlac.morphology.french import is_feminine
from wlac.terminology.german import is_adjectival_noun
from wlac.terminology.word_forms import FrequencyFunction

MASCULINE, FEMININE, NEUTER, PLURAL = range(4)
"""Columns of the determiner tables. In both languages, plural determiners have no gender."""
MAX_GENITIVE_RARITY_ZIPF = 1.8
"""A German noun whose form in -s is at most this much rarer than itself is not feminine."""

_DETERMINER_TABLES = {
    "de": """
        der,die,das,die den,die,das,die dem,der,dem,den des,der,des,der
        ein,eine,ein,- einen,eine,ein,- einem,einer,einem,- eines,einer,eines,-
        im,in,im,in am,an,am,an vom,von,vom,von beim,bei,beim,bei zum,zur,zum,zu
        jeder,jede,jedes,- jeden,jede,jedes,- jedem,jeder,jedem,-
        dieser,diese,dieses,diese diesen,diese,dieses,diese diesem,dieser,diesem,diesen
        dieses,dieser,dieses,dieser
        Ihr,Ihre,Ihr,Ihre Ihren,Ihre,Ihr,Ihre Ihrem,Ihrer,Ihrem,Ihren Ihres,Ihrer,Ihres,Ihrer
        dein,deine,dein,deine deinen,deine,dein,deine deinem,deiner,deinem,deinen
        kein,keine,kein,keine keinen,keine,kein,keine
    """,
    "fr": "le,la,-,les un,une,-,des du,de,-,des ce,cette,-,ces",
}
"""Each row has the forms of one determiner in one case."""
_DETERMINERS = {
    language: frozenset(regex.findall(r"\w+", table.lower()))
    for language, table in _DETERMINER_TABLES.items()
}
_GERMAN_GENDER_PATTERNS = (
    (
        r"(?:chen|lein|[^z]ement|[au]ment|ium|[^a]tum|datum|zentrum|nis|ing|konto|portal|blatt"
        r"|feld|bild|buch|haus|wort|land|gerät|system|programm|modul|objekt|projekt|produkt"
        r"|format|fenster|register|muster|layout|team|ziel|netz|werk|zeug|symbol|profil|mittel"
        r"|protokoll|modell|formular|diagramm|paket|angebot|recht|gesetz|verfahren|board|menü"
        r"|attribut|zertifikat|zeichen|problem|thema|schema|kabel|ventil|signal|glied|fach|tool"
        r"|stück|spiel|jahr|unternehmen|gebiet|gebäude|gehäuse|gespräch|geschäft|gewicht"
        r"|gesicht|schwert|stadion)$",
        NEUTER,
    ),
    (
        r"(?:sprung|ling|ismus|ator|gang|satz|trag|bericht|bereich|name|typ|wert|punkt|plan"
        r"|schritt|griff|fall|raum|ort|platz|stand|dienst|status|prozess|schlüssel|code|kunde"
        r"|schluss|fluss|zug|ruf|lauf|bau|kreis|preis|weis|modus|index|text|vertrieb|betrieb"
        r"|ordner|nutzer|rechner|server|filter|drucker|speicher|treiber|arbeiter|inhaber"
        r"|^ring|dichtring|kuchen|knochen|flur|zeuge|bürge|gatte|gehilfe|genosse|laie|neffe"
        r"|kollege|experte|junge|^pate|nachkomme|buchstabe|wille|gedanke|friede|glaube|käse)$",
        MASCULINE,
    ),
    (
        r"(?:ung|heit|keit|schaft|ion|tät|[^bl]ei|[fhmnrst]ik|[^eo]ur|[ae]nz|erin|person|zeit"
        r"|zahl|wahl|[^t]art|schrift|sicht|form|nachricht|antwort|arbeit|nummer|regel|formel"
        r"|bank|frist|kunft|schicht|pflicht|gebühr|steuer|dauer|kraft|nis|mail|app|box)$",
        FEMININE,
    ),
)
"""The longest match decides, since a compound has the gender of its last part."""
_COMPILED_PATTERNS = [(regex.compile(text), gender) for text, gender in _GERMAN_GENDER_PATTERNS]
_GERMAN_NOUN = regex.compile(
    r"(?:(?!de[mnrs] )\p{L}+e[mnrs]? )*(?:\S+-)?(\p{Lu}\p{Ll}+)(?: (?:der|des|für|von) .*)?"
)
_GERMAN_FEMININE_NIS = regex.compile(r"(?:erlaub|kennt|befug|erspar|besorg)nis$")
_GERMAN_NON_FEMININE_E = regex.compile(r"^ge|(?:ende|loge|interesse|auge|ee|bote|erbe)$")
_FRENCH_NOUN = regex.compile(r"(?![aeiouéèêîh])(\p{Ll}+)(?: .*)?")
"""Before a vowel, `le` and `la` are both elided."""


def infer_genders(term: str, language: str, get_frequency: FrequencyFunction) -> tuple[int, ...]:
    """Return the genders that the singular noun phrase `term` may have; none if it is unknown."""
    if language == "de" and (match := _GERMAN_NOUN.fullmatch(term)):
        return _infer_german_genders(match[1].lower(), get_frequency)
    if language == "fr" and (match := _FRENCH_NOUN.fullmatch(term)):
        return {True: (FEMININE,), False: (MASCULINE,), None: ()}[is_feminine(match[1])]
    return ()


def _infer_german_genders(noun: str, get_frequency: FrequencyFunction) -> tuple[int, ...]:
    if _GERMAN_FEMININE_NIS.search(noun):
        return (FEMININE,)
    matches = [
        (suffix.start(), index, gender)
        for index, (suffix_pattern, gender) in enumerate(_COMPILED_PATTERNS)
        if (suffix := suffix_pattern.search(noun))
    ]
    if matches:
        return (min(matches)[2],)
    frequency = get_frequency(noun)
    genitive_frequency = max(get_frequency(noun + "s"), get_frequency(noun + "es"))
    has_genitive = genitive_frequency > max(frequency - MAX_GENITIVE_RARITY_ZIPF, 0)
    if noun.endswith("e"):
        is_exception = _GERMAN_NON_FEMININE_E.search(noun) or is_adjectival_noun(noun)
        return () if is_exception or has_genitive else (FEMININE,)
    return (MASCULINE, NEUTER) if has_genitive and not noun.endswith(tuple("ay")) else ()


def is_determiner(word: str, language: str) -> bool:
    return word.lower() in _DETERMINERS.get(language, ())


def list_determiner_corrections(language: str, genders: tuple[int, ...]) -> dict[str, list[str]]:
    """Map each determiner that agrees with none of `genders` to those of its case that do."""
    rows = [row.split(",") for row in _DETERMINER_TABLES.get(language, "").split()]
    corrections: dict[str, list[str]] = {}
    # At the start of a sentence, a form that may be a nominative is one: `Der Ablage ist leer`.
    for is_capitalized in (False, True):
        forms_by_determiner: dict[str, list[str]] = {}
        for row in rows:
            forms = [form.capitalize() if is_capitalized else form for form in row]
            for determiner in dict.fromkeys(forms):
                if not (is_capitalized and determiner in forms_by_determiner):
                    agreeing_forms = [forms[gender] for gender in genders if row[gender] != "-"]
                    forms_by_determiner.setdefault(determiner, []).extend(agreeing_forms)
        for determiner, forms in forms_by_determiner.items():
            corrections.setdefault(determiner, list(dict.fromkeys(forms)))
    return {
        determiner: forms
        for determiner, forms in corrections.items()
        if forms and determiner not in forms and determiner != "-"
    }
