"""Samples, the original model's results on them, and verification."""
