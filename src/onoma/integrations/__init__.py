"""Adapters that expose onoma to other libraries."""
