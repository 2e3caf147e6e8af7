"""Physical constants in SI units."""

import math

G = 6.6743e-11
MU0 = 4e-7 * math.pi
