"""The BCNN-attention recogniser, which needs no pretrained weights."""
