"""Small random chains, each with its enumeration."""

import math
from types import SimpleNamespace

import pytest
import torch
from hypothesis import strategies as st

from grounding.crf import ChainCRF
from tests.crf.enumerator import Enumerated


@st.composite
def problems(draw):
    """Ragged, masked chains with forbidden pairs, ordinary or extreme scores, and junk wherever it must be ignored."""
    chains, positions, count = draw(st.integers(1, 3)), draw(st.integers(0, 4)), draw(st.integers(1, 4))
    generator = torch.Generator().manual_seed(draw(st.integers(0, 10**6)))
    dtype, extreme = (
        draw(st.sampled_from([torch.float32, torch.float64])),
        draw(st.sampled_from([0, 0, 20, 45, 90, 1000])),
    )
    layout = draw(st.sampled_from(["each", "each", "shared", "none"]))
    junk = draw(st.sampled_from([0.0, math.nan, math.inf, -math.inf]))

    def chance(*shape):
        return torch.rand(shape, generator=generator, dtype=dtype)

    def scores(*shape):
        return 4 * chance(*shape) + extreme * (3 * chance(*shape)).floor().sub(1)

    lengths = torch.tensor([draw(st.integers(0, positions)) for _ in range(chains)])
    mask = (chance(chains, count) < 0.7).scatter(1, (chance(chains, 1) * count).long(), True)
    masks = {"lengths": lengths, "label_mask": mask}
    for name in draw(st.sampled_from([(), (), ("lengths",), ("label_mask",), ("lengths", "label_mask")])):
        masks.pop(name).fill_(positions if name == "lengths" else True)
    real = (torch.arange(positions) < lengths[:, None])[:, :, None] & mask[:, None]
    emissions = scores(chains, positions, count).masked_fill(~real, junk)
    edges = (chains, max(positions - 1, 0), count, count)
    shape = edges if layout == "each" else (count, count)
    transitions = scores(*shape).masked_fill(chance(*shape) < draw(st.sampled_from([0, 0.3])), -math.inf)
    if layout == "each":
        transitions = transitions.masked_fill(~(real[:, :-1, :, None] & real[:, 1:, None, :]), junk)
    full = transitions.expand(edges) if layout != "none" else torch.zeros(edges)

    weights = chance(chains, positions, count) * mask[:, None]
    weights = weights * ((weights > draw(st.sampled_from([0.3, 1]))) | (weights == weights.amax(2, keepdim=True)))
    targets = (weights / weights.sum(2, keepdim=True)).masked_fill(~real.any(2, keepdim=True), junk)
    truths = [
        Enumerated(emissions[b].tolist(), full[b].tolist(), int(lengths[b]), mask[b].nonzero()[:, 0].tolist())
        for b in range(chains)
    ]
    emissions.requires_grad_()
    transitions = None if layout == "none" else transitions.requires_grad_()
    tolerance = (1e-5 if dtype == torch.float32 else 1e-12) * (1 + extreme / 10)
    return SimpleNamespace(
        crf=ChainCRF(emissions, transitions, **masks),
        emissions=emissions,
        transitions=transitions,
        masks=masks,
        lengths=lengths.tolist(),
        targets=targets,
        truths=truths,
        near=lambda value: pytest.approx(value, abs=tolerance, rel=tolerance / 100),
    )
