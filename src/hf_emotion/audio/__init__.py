"""Reading recordings and finding the speech in them."""
