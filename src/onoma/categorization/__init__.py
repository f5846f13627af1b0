"""The `categorize` and `tag` tasks: a category for every product, and the activities of every store."""
