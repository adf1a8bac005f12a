"""Files, images, the cache and pretrained models."""
