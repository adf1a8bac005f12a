"""Questions that judge the shipped weights, and not the code. docs/results.md says how to run them."""

from tests.conftest import flickr, shipped  # noqa: F401
