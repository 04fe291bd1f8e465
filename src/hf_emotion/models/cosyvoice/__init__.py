"""CosyVoice 1 and 2. Layers keep the names that the published checkpoints give their weights."""
