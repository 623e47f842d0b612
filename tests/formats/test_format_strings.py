"""Whatever a translator does to the placeholders, `msgfmt --check` accepts the saved file."""

from random import Random

import pytest

from helpers.documents import compile_catalog, read_segments, save_bytes
from helpers.projects import EN_DE
from wlac.checks.translation import check_translation

PRINTF = ["%s", "%d", "%1$s", "%2$d", "%%", "%", "%.*s", "%5.2f", "%i", "% d", "%m"]
NUMBERED = ["%1", "%2", "%L1", "%n", "%"]
BRACES = ["{0}", "{1}", "{0,number}", "{0:>3}", "{a}", "{}", "{", "}", "{{", "'"]
DIRECTIVES_BY_LANGUAGES = {
    "c objc php perl javascript java-printf lua awk tcl elisp object-pascal": PRINTF,
    "python": [*PRINTF, "%(a)s", "%(b)d"],
    "ruby": [*PRINTF, "%{a}", "%<a>d"],
    "gcc-internal": ["%s", "%d", "%qs", "%D"],
    "boost": ["%1%", "%2%", "%s", "%", "%|1$d|"],
    "python-brace csharp java perl-brace": BRACES,
    "qt qt-plural kde kde-kuit ycp smalltalk": NUMBERED,
    "sh": ["$a", "${b}", "$", "${a:-x}", "$1"],
    "lisp scheme": ["~a", "~d", "~s", "~%"],
}
HEADER = r"""msgid ""
msgstr "Language: de\nContent-Type: text/plain; charset=UTF-8\n"
"Plural-Forms: nplurals=2; plural=n != 1;\n"
"""


def mutate_directives(directives, alternatives, random):
    directives, index = list(directives), random.randint(0, len(directives))
    match random.randrange(5):
        case 0:
            directives.reverse()
        case 1:
            del directives[index - 1 : index]
        case 2:
            directives.insert(index, random.choice(alternatives))
        case 3:
            directives[index : index + 1] = [random.choice(alternatives)]
    return directives


@pytest.mark.slow
@pytest.mark.parametrize(("languages", "alternatives"), DIRECTIVES_BY_LANGUAGES.items())
def test_saved_file_compiles_and_check_reports_each_fuzzy_message(languages, alternatives):
    random, entries, targets = Random(0), [HEADER], []
    for index, language in enumerate(languages.split() * 60):
        pool = alternatives[: random.choice([2, None])]
        directives = random.choices(pool, k=random.randint(0, 2))
        msgid = '"' + " ".join(["a", *directives]) + random.choice(['"', r'\n"'])
        form_count = random.choice([1, 2])
        forms = f'msgid_plural {msgid}\nmsgstr[0] ""\nmsgstr[1]' if form_count == 2 else "msgstr"
        entries.append(f'#, {language}-format\nmsgctxt "{index}"\nmsgid {msgid}\n{forms} ""\n')
        for _ in range(form_count):
            targets.append(" ".join(["b", *mutate_directives(directives, alternatives, random)]))
    saved = save_bytes("a.po", "\n".join(entries).encode(), dict(enumerate(targets)))
    compile_catalog(saved)
    segments = read_segments("a.po", saved)
    assert 0.15 < sum(segment.confirmed for segment in segments) / len(segments) < 0.85
    for segment in segments:
        if segment.plural_form is None:
            problems = check_translation(segment.source, segment.target, EN_DE, segment.constraints)
            assert segment.confirmed == all(problem.severity != "error" for problem in problems)
