"""SLAM benchmarks' folders."""
