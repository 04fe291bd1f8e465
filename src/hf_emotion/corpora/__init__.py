"""Corpora of emotional speech, all read into one schema."""
