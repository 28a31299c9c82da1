"""UFF files."""
