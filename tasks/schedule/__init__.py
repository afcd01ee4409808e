"""Bringing a schedule's results up to date."""
