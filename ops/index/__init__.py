"""Indexes of place descriptors: their files, versions, fitting and search."""
