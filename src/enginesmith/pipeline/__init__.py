"""The order of the stages, and locks."""
