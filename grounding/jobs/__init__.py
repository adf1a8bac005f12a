"""Answering many photos into pictures and label files, in jobs that can be killed, resumed and sharded."""
