"""A drawn competition, with small models trained on the spot."""
