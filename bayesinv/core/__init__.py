"""What every problem and method shares. Nothing here knows a planet."""
