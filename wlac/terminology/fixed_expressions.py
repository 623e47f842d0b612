"""Fixed expressions, whose words do not have their usual meanings."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import product

from wlac.morphology.english import DETERMINERS
from wlac.terminology.inflection import fold_word, list_form_keys
from wlac.terminology.text_index import TextIndex
from wlac.terminology.tokens import split_term

_EXPRESSIONS = {
    "en": """
according to, as a matter of fact, as a result, as a rule, as far as, as long as, as soon as,
as well, at any rate, at first, at hand, at last, at least, at once, at present, at the same time,
at times, by accident, by chance, by all means, by hand, by means of, by no means, by the way,
by virtue of, by way of, due to, first of all, for example, for good, for instance,
for the most part, for the record, for the sake of, for the time being, from scratch,
from time to time, in a row, in accordance with, in addition, in advance, in any case, in any event,
in case, in charge, in common, in contrast, in detail, in effect, in exchange for, in fact,
in favor of, in favour of, in force, in front of, in general, in light of, in line with, in no time,
in order, in other words, in part, in particular, in person, in place, in practice, in principle,
in progress, in question, in regard to, in relation to, in respect of, in response to, in return,
in short, in spite of, in terms of, in that case, in the course of, in the event,
in the first place, in the light of, in the long run, in the process of, in this case, in time,
in total, in touch, in turn, in view of, in which case, no longer, no matter, of course,
on account of, on behalf of, on board, on no account, on purpose, on the one hand,
on the other hand, on the part of, on time, on top of, out of date, out of order, out of the box,
point of view, rule of thumb, so far, state of the art, step by step, subject to, up to date,
with a view to, with regard to, with respect to, a lot of, a number of, a couple of, a great deal,
into account, into effect, into force, news, +bear in mind, +carry out, +come to terms, +figure out,
+find out, +give rise to, +give up, +keep in mind, +keep track, +lose track, +make sense,
+make sure, +make use of, +pay attention, +point out, +rule out, +run out of, +take account of,
+take advantage, +take care, +take effect, +take part, +take place, +turn out, +check in,
+check out, +log in, +log on, +log off, +log out, +sign in, +sign out, +sign up, +set up, +back up,
+look up, +shut down
""",
    "de": """
auf Grund, auf jeden Fall, auf keinen Fall, im Falle, im Laufe, im Rahmen, im Zuge, in Bezug auf,
in der Lage, in der Regel, in der Tat, in Frage, in Kraft, in Ordnung, mit Hilfe, nach wie vor,
unter Umständen, zum Beispiel, zum Teil, zur Verfügung, zur Zeit
""",
    "fr": """
à cause de, à condition, à l'aide, à mesure que, à partir, au cas où, au cours, au lieu, au moyen,
compte tenu, d'accord, dans le cadre, de sorte que, en cas de, en cours, en effet, en fait,
en fonction, en place, en raison, en train de, en vue de, grâce à, par exemple, par rapport,
+avoir lieu, +faire partie, +mettre à jour, +prendre en compte, +tenir compte
""",
}
"""By language. `+` marks an expression that starts with a verb, which is inflected."""
_IDIOMATIC_CONTINUATIONS: dict[tuple[str, ...], tuple[str, ...]] = {
    ("in", "order"): ("to", "for", "that"),
    ("in", "case"): ("of", "you", "it", "we", "they", "the", "a", "an", "there"),
}
"""These are idioms only before the given words or punctuation: `in case comments` is not one."""


def iter_fixed_expressions(index: TextIndex) -> Iterator[range]:
    """Yield the token indices of each fixed expression in the text of `index`."""
    expressions = _index_expressions(index.language)

    def get_key(token_index: int) -> str:
        is_inside = 0 <= token_index < len(index.tokens)
        return fold_word(index.tokens[token_index].text, index.language) if is_inside else "."

    for first_key in expressions.keys() & index.indices_by_key.keys():
        for start, (keys, is_verb) in product(
            index.indices_by_key[first_key], expressions[first_key]
        ):
            indices = range(start, start + 1 + len(keys))
            if list(map(get_key, indices[1:])) != keys:
                continue
            if is_verb and get_key(start - 1) in DETERMINERS:  # `the log in the console`
                continue
            next_key = get_key(indices.stop)
            continuations = _IDIOMATIC_CONTINUATIONS.get((first_key, *keys), (next_key,))
            if next_key in continuations or not next_key.isalnum():
                yield indices


@cache
def _index_expressions(language: str) -> dict[str, list[tuple[list[str], bool]]]:
    """Map each key of a first word to (the keys of the later words, whether it is a verb)."""
    expressions = defaultdict(list)
    for text in filter(None, map(str.strip, _EXPRESSIONS.get(language, "").split(","))):
        first_word, *words = split_term(text.removeprefix("+"))
        forms = list_form_keys(first_word, language) if text.startswith("+") else None
        for key in forms or [fold_word(first_word, language)]:
            expressions[key].append(([fold_word(word, language) for word in words], bool(forms)))
    return expressions
