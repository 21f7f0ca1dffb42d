"""Caching, tracking and devices."""
