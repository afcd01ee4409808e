"""The store: Delta tables of runs and data sets, and Parquet manifests of every file written."""
