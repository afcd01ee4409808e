"""Training without paired images."""
