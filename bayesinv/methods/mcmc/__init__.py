"""Markov chain Monte Carlo: emcee, and PyMC's slice and NUTS samplers."""
