"""From a photo and what a person typed to boxes, explanations and pictures."""
