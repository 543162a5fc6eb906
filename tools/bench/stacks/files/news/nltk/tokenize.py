"""Stands in for NLTK's tokenizer, whose tables are a download."""

word_tokenize = str.split
