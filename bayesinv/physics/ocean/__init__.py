"""Icy moons: tides, induction and rotation.

A body is a stack of uniform layers. Its arrays have the shape ``(layers, models)`` and run from
the core outward; a radius is a layer's outer radius.
"""
