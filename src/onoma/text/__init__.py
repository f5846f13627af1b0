"""Text processing that all tasks share: tokens, phrase and fuzzy word indexes, TF-IDF and word vectors."""
