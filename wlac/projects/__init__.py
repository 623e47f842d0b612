"""A project's glossary and translation memory: storage, import, fuzzy search, and the features
that the rerankers in `wlac.completion` read.

The *store* (`wlac.projects.storage`: SQLite or PostgreSQL) holds the only copy of each entry, and
a change log. The *index* (`wlac.projects.indexing`) is a local, disposable SQLite file that follows
that log. Writes go through `repository`, and keystrokes read only the index, through `snapshot`.
"""
