"""One file per stage: its settings and its function."""
