"""Scoring predictions, comparing runs, and showing mistakes."""
