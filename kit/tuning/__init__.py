"""Optuna studies, which call the pipelines."""
