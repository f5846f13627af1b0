"""File input and output, shared by all tasks."""
