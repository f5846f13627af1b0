"""The `extract` task: finds the names of a dictionary in text, including misspelled ones."""
