"""Neural networks for any problem, with one training loop and one saved format."""
