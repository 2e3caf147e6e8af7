"""Posteriors from neural networks, and their correction by the exact model."""
