"""Real text in many languages: the messages of the system's GTK catalogs."""

import gettext
import unicodedata
from functools import cache
from pathlib import Path

from helpers.processes import skip_outside_ci


@cache
def read_catalog(language):
    """Return the sorted (English, translation) messages, without access keys, context or markup."""
    locale = {"zh": "zh_CN"}.get(language, language)
    path = Path("/usr/share/locale", locale, "LC_MESSAGES", "gtk30.mo")
    if not path.exists():
        skip_outside_ci(f"{path} is missing")
    with path.open("rb") as file:
        catalog = gettext.GNUTranslations(file)._catalog
    messages = {
        (source.rpartition("\x04")[2].replace("_", ""), unicodedata.normalize("NFC", target.replace("_", "")))
        for source, target in catalog.items()
        if isinstance(source, str) and not set(source + target) & set("%<&\n")
    }  # fmt: skip
    return sorted(messages)
