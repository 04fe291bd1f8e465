"""WavLM, wav2vec 2.0, HuBERT or Whisper behind one interface."""
