"""Giant planets: the equation of state and the hydrostatic structure."""
