"""What users ask for, each a short function over the parts below it."""
