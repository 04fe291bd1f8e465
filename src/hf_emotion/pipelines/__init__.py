"""The `transformers` pipelines."""
