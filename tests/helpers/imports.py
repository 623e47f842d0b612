"""Reading files as an import does, and building the files to read."""

import io
import zipfile

import openpyxl
from lxml import etree

from wlac.corpus.import_reader import ImportReader
from wlac.formats.files import InputFile
from wlac.formats.import_options import ImportOptions
from wlac.text.languages import LanguagePair

EN_DE = LanguagePair("en", "de")
ANNOTATED_UNITS = r"""<tu tuid="7" creationdate="20230102T030405Z" creationid="R&amp;D &quot;1&quot;" changedate="20240131T120000Z" usagecount="3">
<prop type="x-client">acme</prop><note xml:lang="en">two
lines</note><prop type="x-client">&lt;second&gt;</prop>
<tuv xml:lang="en-US"><seg>Press <bpt i="4" x="9" type="bold">{\b </bpt>Start<ept i="4">}</ept><ph x="2">{\pict <sub>logo</sub>}</ph>.</seg></tuv>
<tuv xml:lang="de-AT" changeid="reviser"><prop type="x-context">menu</prop><seg><ph x="2">{\pict}</ph><bpt i="1" x="9">{\b </bpt>Start<ept i="1">}</ept> <hi type="term">drücken</hi>.</seg></tuv></tu>
<tu><tuv xml:lang="en-GB"><seg>Type &lt;b&gt; here</seg></tuv><tuv xml:lang="de-CH"><seg xml:space="preserve">Grösse
  <it pos="begin">&lt;i&gt;</it>hier</seg></tuv></tu>
<tu><tuv xml:lang="en"><seg>Stop.</seg></tuv><tuv xml:lang="de"><seg>Halt.</seg></tuv></tu>"""


def build_input_file(name, content, max_bytes=2**30):
    return InputFile.from_bytes(
        name, content.encode() if isinstance(content, str) else content, max_bytes
    )


def read_import(name, content, pair=EN_DE, *, as_terms=True, max_bytes=2**30, **options):
    """Return the entries as `(source, target)` or `(source, target, True)`, and the report."""
    reader = ImportReader(pair, ImportOptions(**options))
    inputs = [build_input_file(name, content, max_bytes)]
    if as_terms:
        entries = [term if term.forbidden else term[:2] for term in reader.iter_terms(inputs)]
    else:
        entries = [unit[:2] for unit in reader.iter_units(inputs)]
    return entries, reader.build_report(len(entries))


def build_tmx(body, doctype=""):
    return f'{doctype}<tmx version="1.4"><header srclang="en"/><body>{body}</body></tmx>'


def build_tu(*variants, attribute="xml:lang"):
    tuvs = (f'<tuv {attribute}="{code}"><seg>{text}</seg></tuv>' for code, text in variants)
    return f"<tu>{''.join(tuvs)}</tu>"


def build_workbook(*sheets, merged_ranges=()):
    workbook, buffer = openpyxl.Workbook(), io.BytesIO()
    for rows in sheets:
        sheet = workbook.create_sheet()
        for row in rows:
            sheet.append(row)
        for merged_range in merged_ranges:
            sheet.merge_cells(merged_range)
    workbook.save(buffer)
    return buffer.getvalue()


def build_zip(contents_by_name, compression=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in contents_by_name.items():
            archive.writestr(zipfile.ZipInfo(name), content, compression)
    return buffer.getvalue()


def describe_tmx_units(content):
    """Return each element within the body, with its attributes and its significant text."""
    return [
        (
            etree.QName(node).localname,
            dict(node.attrib),
            (node.text or "").strip(),
            (node.tail or "").strip(),
        )
        for node in etree.fromstring(content.encode()).find("{*}body").iterdescendants()
    ]
