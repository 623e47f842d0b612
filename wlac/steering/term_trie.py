"""The forms of one term's translations, as a trie of tokens."""

from dataclasses import dataclass, field
from functools import lru_cache

from wlac.decoding.lexicon import Lexicon
from wlac.terminology.inflection import inflect_term, remove_reflexive_pronoun
from wlac.terminology.word_forms import WordForms, merge_forms
from wlac.text.caret import FUNCTION_WORD_ZIPF_FREQUENCY
from wlac.text.tokenizer import SPACE_MARKER, Tokenizer
from wlac.text.words import WORD

MAX_TRIE_TARGETS = 4
"""The synonyms of one term that are steered to."""
MAX_TRIE_DEPTH = 32
TRIE_CACHE_SIZE = 256


@dataclass(slots=True)
class TrieState:
    """The tokens of a form so far."""

    is_word_initial: bool
    """Whether the first of them starts with a space."""
    is_function_word: bool
    """Whether they also spell an article or a particle, as `ein` of `eingeben` does, or nothing."""
    form: str | None = None
    """The form that they spell, if any."""
    forms_by_next_token: dict[int, set[str]] = field(default_factory=dict)


class TermTrie:
    def __init__(self, forms: WordForms, tokenizer: Tokenizer, lexicon: Lexicon) -> None:
        self.forms = forms
        self.words = list(dict.fromkeys(WORD.findall(" ".join(forms))))
        self.states: dict[tuple[int, ...], TrieState] = {}
        self.token_ids: dict[int, None] = {}
        self.first_token_ids: list[int] = []
        """Those that start a word, and are no function words by themselves."""
        for word_internal in (False, True):
            for form in forms:
                token_ids = tokenizer.encode(form, word_internal=word_internal)
                self._add_form(form, tuple(token_ids), tokenizer, lexicon)
        spellings = {tokenizer.decode(tokenizer.encode(form)).strip().lower() for form in forms}
        self._stems = [
            text for text in spellings if not any(other in text for other in spellings - {text})
        ]

    def count_occurrences(self, decoded_text: str) -> int:
        """Count the forms in `decoded_text`, also inside compounds."""
        return sum(map(decoded_text.lower().count, self._stems))

    def _add_form(
        self, form: str, token_ids: tuple[int, ...], tokenizer: Tokenizer, lexicon: Lexicon
    ) -> None:
        if not 0 < len(token_ids) <= MAX_TRIE_DEPTH:
            return
        self.token_ids |= dict.fromkeys(token_ids)
        first_text = tokenizer.token_texts[token_ids[0]]
        is_word_initial = first_text.startswith(SPACE_MARKER)
        for length in range(1, len(token_ids) + 1):
            if not (state := self.states.get(prefix := token_ids[:length])):
                text = tokenizer.decode(prefix).strip()
                (frequency,) = lexicon.get_zipf_frequencies([text])
                is_function_word = not text or frequency >= FUNCTION_WORD_ZIPF_FREQUENCY
                state = self.states[prefix] = TrieState(is_word_initial, is_function_word)
                if length == 1 and is_word_initial and not is_function_word:
                    self.first_token_ids.append(token_ids[0])
            if length < len(token_ids):
                state.forms_by_next_token.setdefault(token_ids[length], set()).add(form)
            else:
                state.form = form


@lru_cache(TRIE_CACHE_SIZE)
def build_term_trie(
    targets: tuple[str, ...], tokenizer: Tokenizer, language: str, lexicon: Lexicon
) -> TermTrie:
    """Return the trie of the forms of `targets`, also as they start a sentence."""
    texts = [remove_reflexive_pronoun(target, language) for target in targets[:MAX_TRIE_TARGETS]]
    forms = merge_forms(
        *(inflect_term(each, language, lexicon.get_zipf_frequencies) for each in texts)
    )
    capitalized_forms = {
        form[0].upper() + form[1:]: forms[form] for form in forms if form.split()[0].islower()
    }
    return TermTrie(merge_forms(forms, capitalized_forms), tokenizer, lexicon)
