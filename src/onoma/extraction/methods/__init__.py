"""The non-default extraction methods: exact matching, and 2ED with optional rescoring."""
