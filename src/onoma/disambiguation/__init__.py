"""The `disambiguate` task: clusters the mentions of a name by entity, without a knowledge base."""
