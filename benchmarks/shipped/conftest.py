"""Questions that judge the shipped weights, and not the code. Run them with `pytest benchmarks/shipped`."""

from tests.conftest import flickr, shipped  # noqa: F401
