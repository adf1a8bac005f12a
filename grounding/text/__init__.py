"""Sentences and their phrases: BERT, the chunker, reading what a user types, and all rules of English."""
