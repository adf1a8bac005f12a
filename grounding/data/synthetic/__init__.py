"""Captions composed from a data set's own boxes, which teach what its real captions seldom say."""

from grounding.data.synthetic.composer import VERSION, Composer

__all__ = ["VERSION", "Composer"]
