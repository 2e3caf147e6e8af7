"""Icy moons with oceans."""
