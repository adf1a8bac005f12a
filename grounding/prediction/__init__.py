"""From a photo and what a person typed to boxes, pictures and label files."""
