"""The `match` task: record linkage across tables and deduplication within one."""
