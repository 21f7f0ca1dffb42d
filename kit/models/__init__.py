"""Neural networks behind small interfaces."""
