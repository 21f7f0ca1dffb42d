"""FathomNet's public records, and the views that are made from them."""
