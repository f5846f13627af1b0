"""Trains the linker on labelled documents (Pangloss 3.8)."""
