"""Pixels out of image files and messages, and back into the same form."""
