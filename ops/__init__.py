"""Computation and formats. Nothing here knows of Ray, Prefect or the catalog."""
