"""Opening and saving documents in tests."""

import subprocess

from helpers.processes import require_program
from wlac.formats.documents import read_document, write_document
from wlac.formats.files import InputFile
from wlac.formats.segments import SegmentTranslation


def build_input_file(name, content):
    return InputFile.from_bytes(
        name, content.encode() if isinstance(content, str) else content, 2**26
    )


def read_segments(name, content):
    return read_document(build_input_file(name, content)).segments


def save_bytes(name, content, targets, confirmed=True, language="de"):
    """Return the file with `targets`, a mapping from segment index to text."""
    translations = {
        index: SegmentTranslation(target=target, confirmed=confirmed)
        for index, target in targets.items()
    }
    return write_document(build_input_file(name, content), translations, language)


def save_text(name, content, targets, confirmed=True, language="de"):
    return save_bytes(name, content, targets, confirmed, language).decode()


def compile_catalog(content):
    """Return the MO file that `msgfmt --check` compiles from `content`."""
    command = [require_program("msgfmt"), "--check", "--output-file=-", "-"]
    data = content.encode() if isinstance(content, str) else content
    process = subprocess.run(command, input=data, capture_output=True, check=False)
    assert process.returncode == 0, process.stderr.decode(errors="replace")
    return process.stdout
