"""Measures the CPU time to open a document and save it with every segment changed.

Run `python -m wlac.loadtest.document_scaling`.
"""

import json
import time

from wlac.formats.documents import read_document, write_document_from_json
from wlac.formats.files import InputFile

SEGMENT_COUNTS = (2_000, 20_000)
REPETITION_COUNT = 3

_XLIFF1 = '<xliff><file source-language="en" target-language="de"><body>{}</body></file></xliff>'
_SOURCE = 'Fill <g id="1">kettle {0}</g> with water.'
# Each file name has a template for the document, and one for a segment.
_TEMPLATES = {
    "units.xlf": (_XLIFF1, f'<trans-unit id="{{0}}"><source>{_SOURCE}</source></trans-unit>\n'),
    "one-unit.xlf": (
        _XLIFF1.format("<trans-unit><source/><seg-source>{}</seg-source></trans-unit>"),
        f'<mrk mtype="seg" mid="{{0}}">{_SOURCE}</mrk> ',
    ),
    "one-unit.xlf2": (
        '<xliff version="2.0" srcLang="en"><file><unit>{}</unit></file></xliff>',
        '<segment><source>Fill <pc id="{0}">kettle {0}</pc> with water.</source></segment>\n',
    ),
    "messages.po": (
        'msgid ""\nmsgstr "Content-Type: text/plain; charset=UTF-8\\n"\n{}',
        '\n#: a.c:{0}\n#, c-format\nmsgid "Fill kettle {0} with %s."\nmsgstr ""\n',
    ),
}


def measure_cpu_seconds(file_name: str, segment_count: int) -> float:
    document_template, segment_template = _TEMPLATES[file_name]
    text = document_template.format("".join(map(segment_template.format, range(segment_count))))
    file = InputFile.from_bytes(file_name, text.encode(), float("inf"))
    start_time = time.process_time()
    segments = read_document(file).segments
    translations = {index: {"target": segment.source} for index, segment in enumerate(segments)}
    write_document_from_json(file, json.dumps(translations), "de")
    return time.process_time() - start_time


def main() -> None:
    for file_name in _TEMPLATES:
        small, large = (
            min(measure_cpu_seconds(file_name, count) for _ in range(REPETITION_COUNT))
            for count in SEGMENT_COUNTS
        )
        print(f"{file_name:14} {small:.3f} s  {large:.3f} s  ratio {large / small:.1f}")


if __name__ == "__main__":
    main()
