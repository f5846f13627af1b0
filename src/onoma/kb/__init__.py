"""Knowledge bases: sources are built into Parquet tables, from which a memory-mapped index is derived."""
