"""Text extraction from document formats. Each module wraps one library."""
