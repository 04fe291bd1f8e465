"""The models, and running them fast."""
