"""Text processing: words, the caret, sentence windows, inline elements, casing and tokenizers."""
