"""Physics bound to names and a prior file."""
