"""The stages of the detection pipeline."""
