"""The content-addressed cache of stages, and fetching into it."""
