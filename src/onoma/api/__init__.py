"""One function per command. This layer combines input files, worker pools, knowledge bases and tasks."""
