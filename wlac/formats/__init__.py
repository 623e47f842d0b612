"""Parsers and writers of translation file formats: TMX, TBX, XLIFF, PO, CSV, TSV and xlsx.
Each parser yields `entries.Record`s; `wlac.corpus.loader` selects one by file extension."""
