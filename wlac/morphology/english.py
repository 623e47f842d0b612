"""The closed word classes of English, in lowercase."""


def parse_words(text: str) -> frozenset[str]:
    return frozenset(text.split())


DETERMINERS = parse_words("a an the my your his its our their each every any another these those")
OBJECT_STARTS = DETERMINERS | parse_words("all it them him me us this")
"""Words that may start the object of a verb."""
SUBJECT_PRONOUNS = parse_words("i we you they he she")
MODALS = parse_words("can cannot could may might must shall should will would")
SINGULAR_AUXILIARIES = parse_words("is has was does")
_OTHER_AUXILIARIES = parse_words("are be been did do had have were")
_PREPOSITIONS = parse_words("""
about above across after against along among around as at before behind below between beyond by
despite down for from in inside into of off on onto out outside over through throughout to under
unlike until up upon with within without
""")
_CONJUNCTIONS = parse_words("""
although and because but if or since so than that though what when where whether which while who
whom why how
""")
_ADVERBS = parse_words("""
again also away even here however instead itself later maybe meanwhile not now once only then there
therefore today tomorrow too yesterday yet
""")
FUNCTION_WORDS = frozenset[str]().union(
    OBJECT_STARTS,
    SUBJECT_PRONOUNS,
    MODALS,
    SINGULAR_AUXILIARIES,
    _OTHER_AUXILIARIES,
    _PREPOSITIONS,
    _CONJUNCTIONS,
    _ADVERBS,
)
