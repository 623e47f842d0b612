"""Chinese word segmentation and pinyin. Needs the `zh` extra."""

from functools import cache
from typing import Any

CHINESE = "zh"


@cache
def _load_segmenter() -> Any:
    import jieba

    segmenter = jieba.Tokenizer()
    # Built here, since jieba would load a marshalled copy from the shared temporary directory.
    segmenter.FREQ, segmenter.total = segmenter.gen_pfdict(segmenter.get_dict_file())
    segmenter.initialized = True
    return segmenter


def segment_chinese(text: str) -> list[str]:
    return [word for word in _load_segmenter().cut(text) if not word.isspace()]


def to_pinyin(word: str) -> str:
    """Return the pinyin of `word` as it is typed: no tones or spaces, and `v` for `ü`."""
    from pypinyin import lazy_pinyin

    return "".join(lazy_pinyin(word))
