"""Pushing to the Hugging Face Hub, with a card that is filled from the run."""
