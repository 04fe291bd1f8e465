"""Training: cached features, heads, losses and the recipes that combine them."""
