"""Sample XLIFF and PO files."""


def build_xliff(units, language_attributes='source-language="en-US" target-language="de-DE"'):
    """Return an XLIFF 1.2 document with the XML `units` as its body."""
    return (
        '<xliff xmlns="urn:oasis:names:tc:xliff:document:1.2" version="1.2" '
        f'xmlns:sdl="http://sdl.com/FileTypes/SdlXliff/1.0"><file {language_attributes}><body>{units}'
        "</body></file></xliff>"
    )


SAMPLE_PO = """msgid ""
msgstr "Content-Type: text/plain; charset={}\\n"
"{}\\n"

msgid "door"
msgstr "Tür €"

#, fuzzy
msgid "oil"
msgstr "Öl"

msgid "a day"
msgid_plural "%d days"
msgstr[0] "ein Tag"
msgstr[1] ""

#~ msgid "old"
#~ msgstr "alt"
"""
