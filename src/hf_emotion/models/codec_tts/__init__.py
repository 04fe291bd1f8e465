"""A synthesiser made of any causal language model and the Mimi codec."""
