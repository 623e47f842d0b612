"""Word-level autocompletion for translators."""
