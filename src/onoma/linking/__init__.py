"""The `link` task: links mentions in text to knowledge-base entities, after Pangloss (Conover et al. 2018)."""
