"""Scores, cross-validation and plots."""
