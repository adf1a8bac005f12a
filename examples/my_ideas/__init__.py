"""A researcher's own package, with one of each part. docs/extending.md has the commands."""
