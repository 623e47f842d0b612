"""Glossary lookup: the entries of a project and of a request that apply to a source."""

import json
from collections.abc import Sequence
from sqlite3 import Connection

from wlac.formats.entries import Entry
from wlac.projects.index_keys import TERM_PREFIX_CHARACTERS
from wlac.terminology.english import IRREGULAR_LEMMAS
from wlac.terminology.source_matching import find_applicable_terms
from wlac.terminology.source_terms import SourceTerms
from wlac.terminology.text_index import TextIndex
from wlac.text.inflection import MAX_SUFFIX_CHARACTERS, fold_case_and_accents
from wlac.text.languages import LanguagePair


def find_terms(
    db: Connection | None,
    pair: LanguagePair,
    plain_source: str,
    request_entries: Sequence[Entry] = (),
) -> SourceTerms:
    """Return the terms of `plain_source`. `request_entries` precede those of the index `db`."""
    index = TextIndex(plain_source, pair.source)
    entries = [*request_entries, *(_select_entries(db, pair, index) if db else ())]
    return SourceTerms(find_applicable_terms(entries, index, pair), pair.target)


def estimate_term_bytes(terms: SourceTerms, request_entries: Sequence[Entry]) -> int:
    """Estimate the size of `terms`, and of the `request_entries` in their cache key."""
    entries = [*request_entries, *(entry for term in terms.terms for entry in term.entries)]
    entry_bytes = sum(400 + 8 * (len(entry.source) + len(entry.target)) for entry in entries)
    return entry_bytes + sum(512 + 160 * len(term.occurrences) for term in terms.terms)


def _select_entries(db: Connection, pair: LanguagePair, index: TextIndex) -> list[Entry]:
    """Return the entries whose first and last words may be in the source, and the global ones."""
    keys = {fold_case_and_accents(token.text) for token in index.tokens}
    keys |= {IRREGULAR_LEMMAS[key] for key in keys & IRREGULAR_LEMMAS.keys()}
    # The glossary's word and the source's form of it may each have a suffix that the other lacks.
    stems = {key[: max(len(key) - MAX_SUFFIX_CHARACTERS, 3)] for key in keys if len(key) > 2}
    # Many terms may share a first word, but few of them also have their last word in the source.
    prefixes = {key[:length] for key in keys for length in range(TERM_PREFIX_CHARACTERS + 1)}
    rows = db.execute(
        """SELECT rowid, source, target, forbidden FROM terms
            WHERE pair = :pair AND key IN (SELECT value FROM json_each(:whole))
            AND last_word_prefix IN (SELECT value FROM json_each(:prefixes))
        UNION SELECT terms.rowid, source, target, forbidden FROM json_each(:starts) CROSS JOIN terms
            ON pair = :pair AND terms.key BETWEEN value AND value || char(1114111)
            AND length(terms.key) <= length(value) + :ending + 1
            AND last_word_prefix IN (SELECT value FROM json_each(:prefixes))
        UNION SELECT rowid, source, target, forbidden FROM terms
            WHERE pair = :pair AND key = ' '
        ORDER BY 1""",
        {
            "pair": str(pair),
            "whole": json.dumps([*keys, *(key[:-1] for key in keys)]),
            "prefixes": json.dumps(list(prefixes)),
            "starts": json.dumps(sorted(stems)),
            "ending": MAX_SUFFIX_CHARACTERS,
        },
    )
    return [Entry(source, target, bool(forbidden)) for _, source, target, forbidden in rows]
