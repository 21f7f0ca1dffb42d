"""The submission file, its checks and its upload."""
