"""Sums, extremes, statistics and orders along axes."""
