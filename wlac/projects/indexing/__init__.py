"""The local search index of each project, which follows the change log of the store."""
