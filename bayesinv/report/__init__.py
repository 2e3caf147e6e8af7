"""Tables, plots and pages. They need only a result, not the problem that made it."""
