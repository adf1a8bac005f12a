"""Annotations, and their way from files to batches."""
