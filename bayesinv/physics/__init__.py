"""Array functions in SI units."""
