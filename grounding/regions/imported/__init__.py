"""Regions that another program extracted."""
