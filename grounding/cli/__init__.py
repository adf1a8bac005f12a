"""The commands, one a file. This is the only package that uses Hydra."""
