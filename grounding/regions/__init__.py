"""Boxes with features: where they come from, where they are kept, and which become candidates."""
