"""The default backbone of each language pair, and the backbones that have been measured."""

T5_BACKBONE = "google-t5/t5-small"
FLAN_BACKBONE = "google/flan-t5-base"
OPUS_MT_PREFIX = "Helsinki-NLP/opus-mt-"

MEASURED_BACKBONES = {
    "en-de": (T5_BACKBONE, "google-t5/t5-base"),
    "en-fr": (T5_BACKBONE,),
    "en-ro": (T5_BACKBONE,),
    "de-en": (FLAN_BACKBONE,),
    "fr-en": (FLAN_BACKBONE,),
}
"""The backbones that the documentation has figures for."""

_OPUS_MT_TARGETS = {
    "ca": "en es",
    "cs": "de en",
    "da": "de en",
    "de": "cs da el en es fi fr it nl pl",
    "en": "ar bg ca cs da el es et fi ga he hi hu id is it mt nl ru sk sv tl uk vi zh",
    "es": "ca de en fr it nl pl ru",
    "fi": "de en sv",
    "fr": "de en es pl ru",
    "it": "de en es fr",
    "ja": "de en es fr",
    "nl": "en es fr",
    "pl": "de en es fr",
    "ru": "en es fr",
    "sv": "en fi",
}
"""By source language, the targets for which the hub has a model that is named after the pair."""
_OPUS_MT_SOURCES_INTO_ENGLISH = "ar bg et ga hi hu id is ko lv mt sk th tl tr uk vi zh"
"""The same, for the sources with no other target."""

_PAIRS_BY_OPUS_MT_NAME = {
    "bat-en": "lt-en",
    "en-bat": "en-lt en-lv",
    "en-gmq": "en-nb en-no",
    "en-sla": "en-hr en-sl",
    "en-zlw": "en-pl",
    "gmq-en": "nb-en no-en",
    "grk-en": "el-en",
    "roa-en": "pt-en ro-en",
    "sla-en": "hr-en sl-en",
    "tc-big-en-pt": "en-pt",
    "tc-big-en-tr": "en-tr",
    "tc-big-he-en": "he-en",
    "tc-big-itc-itc": "es-pt fr-it fr-pt it-pt pt-es pt-fr pt-it",
}
"""The models with other names. Omitted on purpose: `en-jap`, which was trained on the Bible, and
`tc-big-en-ko` and the `opus-tatoeba-` models, whose conversions users report as broken."""

DEFAULT_BACKBONES = {
    **{
        f"{source}-{target}": f"{OPUS_MT_PREFIX}{source}-{target}"
        for source, targets in _OPUS_MT_TARGETS.items()
        for target in targets.split()
    },
    **{
        f"{source}-en": f"{OPUS_MT_PREFIX}{source}-en"
        for source in _OPUS_MT_SOURCES_INTO_ENGLISH.split()
    },
    **{
        pair: OPUS_MT_PREFIX + name
        for name, pairs in _PAIRS_BY_OPUS_MT_NAME.items()
        for pair in pairs.split()
    },
    **dict.fromkeys(("en-de", "en-fr", "en-ro"), T5_BACKBONE),
}
"""By pair, written as `en-de`."""
