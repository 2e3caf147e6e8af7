"""Sequential Monte Carlo (SMC), the default method."""
