"""Recipes, and the functions that wire stages together."""
