"""The tables: operator codes, kernel aliases and data layouts."""
