"""Training and evaluation loops. This is the only package that uses Lightning and W&B."""
