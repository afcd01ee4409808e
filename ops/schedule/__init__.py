"""A schedule: where a fleet's logs land, what is done with them, and when."""
