"""Derivation of the index from a knowledge base's tables, and of a patch from its edits."""
