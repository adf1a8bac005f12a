"""The distribution over paths."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from grounding.crf.forward_backward import backward, entropy_of, forward, normalise
from grounding.crf.holes import Holes
from grounding.crf.partition import partition_or_loss
from grounding.crf.potentials import check_shapes, checked, full_precision, require_within
from grounding.crf.viterbi import best_path, best_paths, column


class ChainCRF:
    """B distributions p(y) ∝ exp(Σ_t ε_t(y_t) + Σ_{t>1} τ_t(y_{t-1}, y_t)) over paths of T labels out of K.

    It has no parameters. It computes in float64 when given float64 and otherwise in float32, also under autocast.
    Each method takes O(T·K²) a chain, and none needs autograd to be on.

    Args:
        emissions: [B, T, K], ε.
        transitions: τ as [B, T-1, K, K] or a shared [K, K], indexed [previous, next]. -inf forbids a pair.
            Without it the positions are independent.
        lengths: [B], from 0 to T.
        label_mask: [B, K], True at the labels that are real.
        mask: [B, T], True at the real steps, in place of `lengths`. The chain skips the holes: edge t-1 of τ leads
            into step t from the real step before it. Results have the padding's value at a hole.
    """

    def __init__(
        self,
        emissions: Tensor,
        transitions: Tensor | None = None,
        *,
        lengths: Tensor | Sequence[int] | None = None,
        label_mask: Tensor | None = None,
        mask: Tensor | None = None,
    ) -> None:
        lengths = None if lengths is None else torch.as_tensor(lengths)
        check_shapes(emissions, transitions=transitions, lengths=lengths, label_mask=label_mask, mask=mask)
        self.shape = emissions.shape
        self.holes = None
        if mask is not None and lengths is not None:
            raise ValueError("give lengths or mask, and not both")
        if mask is not None and self.shape[1] > 0:
            self.holes = Holes(mask.to(emissions.device, non_blocking=emissions.is_cuda))
            emissions, lengths = self.holes.closed(emissions), self.holes.lengths
            if transitions is not None and transitions.dim() == 4:
                transitions = self.holes.closed_edges(transitions)
        self.potentials = checked(emissions, transitions, lengths, label_mask)

    @full_precision
    def log_partition(self) -> Tensor:
        """[B] log Z: 0 for an empty chain, and -inf where every path is forbidden."""
        chain = self.potentials
        if chain.transitions is None:
            return chain.zero_padding(normalise(chain.emissions)[1]).sum(1)
        if torch.compiler.is_compiling():
            return forward(chain, chain.emissions).log_partition
        return partition_or_loss(chain)

    def log_prob(self, path: Tensor) -> Tensor:
        """[B] log p of a [B, T] path, whose entries in padding are ignored."""
        if path.shape != self.shape[:2]:
            raise ValueError(f"path must be {list(self.shape[:2])}, got {list(path.shape)}")
        if self.shape[1] == 0:
            return self.log_partition()
        path = path if self.holes is None else self.holes.closed(path)
        path = path.long().masked_fill(~self.potentials.active, 0)
        require_within(path, 0, self.shape[2] - 1, f"path must hold labels from 0 to {self.shape[2] - 1}")
        score = self._score(path[:, None])[:, 0]
        return (score - self.log_partition()).masked_fill(score.isneginf(), -torch.inf)

    @full_precision
    def marginals(self) -> Tensor:
        """[B, T, K] p(y_t = k), zero in padding."""
        chain = self.potentials
        if chain.transitions is None:
            marginals = chain.zero_padding(normalise(chain.emissions)[0])
        else:
            marginals = backward(forward(chain, chain.emissions))
        return marginals[:, : self.shape[1]] if self.holes is None else self.holes.opened(marginals, 0)

    @full_precision
    def pair_marginals(self) -> Tensor:
        """[B, T-1, K, K] p(y_{t-1} = i, y_t = j) as [previous, next], zero in padding."""
        chain = self.potentials
        if chain.transitions is None or self.shape[1] < 2:
            marginals = chain.zero_padding(normalise(chain.emissions)[0])
            pairs = marginals[:, :-1, :, None] * marginals[:, 1:, None, :]
        else:
            passed = forward(chain, chain.emissions)
            shares = backward(passed)[:, 1:] / torch.stack(list(passed.totals), 1)
            pairs = torch.stack(list(passed.weights), 1) * shares[:, :, None, :]
        return pairs if self.holes is None else self.holes.opened_edges(pairs)

    @full_precision
    def entropy(self) -> Tensor:
        """[B] in nats, as H(y_T) + Σ_t H(y_{t-1} | y_t): a sum of positive terms, exact on large scores too."""
        chain = self.potentials
        if chain.transitions is None:
            return entropy_of(self.marginals(), 2).sum(1)
        passed = forward(chain, chain.emissions)
        marginals = backward(passed)
        entropy = entropy_of(passed.final.sum(1), 1)
        for edge, weights in enumerate(passed.weights):
            given_next = weights / passed.totals[edge][:, None, :]
            entropy = entropy + (entropy_of(given_next, 1) * marginals[:, edge + 1]).sum(1)
        return entropy

    def viterbi(self) -> tuple[Tensor, Tensor]:
        """The [B, T] best path, with -1 in padding, and its [B] unnormalised score."""
        paths = best_path(self.potentials)[:, None]
        return self._padded(paths)[:, 0], self._score(paths)[:, 0]

    def top_k(self, k: int) -> tuple[Tensor, Tensor]:
        """The [B, k, T] best paths and their [B, k] scores, in O(T·K²·k).

        Where a chain has fewer than k allowed paths, the rest are all -1 and score -inf.
        """
        if k < 1:
            raise ValueError(f"k must be at least 1, got {k}")
        paths, exists = best_paths(self.potentials, k)
        scores = self._score(paths).masked_fill(~exists, -torch.inf)
        return self._padded(paths).masked_fill(~exists[:, :, None], -1), scores

    @torch.no_grad()
    def sample(self, n: int, *, generator: torch.Generator | None = None) -> Tensor:
        """[B, n, T] paths drawn from p, with -1 in padding."""
        if n < 1:
            raise ValueError(f"n must be at least 1, got {n}")
        chain = self.potentials

        def draw(weights: Tensor) -> Tensor:
            # The largest weight over an exponential variate is a draw; unlike multinomial, it accepts padding.
            noise = weights.new_empty(weights.shape).exponential_(generator=generator)
            return (weights / noise.clamp_min(torch.finfo(noise.dtype).tiny)).argmax(-1)

        if chain.transitions is None:
            return self._padded(draw(normalise(chain.emissions)[0][:, None].expand(-1, n, -1, -1)))
        passed = forward(chain, chain.emissions)
        labels = [draw(passed.final.sum(1, keepdim=True).expand(-1, n, -1))]
        for edge, weights in reversed(list(enumerate(passed.weights))):
            previous = draw(column(weights, labels[-1]))
            labels.append(torch.where(chain.active[:, edge + 1, None], previous, labels[-1]))
        return self._padded(torch.stack(labels[::-1], 2))

    def _score(self, paths: Tensor) -> Tensor:
        """[B, N] scores of [B, N, T] paths."""
        chain = self.potentials
        labels = paths.mT
        scores = chain.emissions.gather(2, labels)
        if chain.transitions is not None:
            pairs = labels[:, :-1] * self.shape[2] + labels[:, 1:]
            edges = (
                chain.transitions.flatten(2).gather(2, pairs) if chain.shared is None else chain.shared.flatten()[pairs]
            )
            if chain.label_mask is not None:
                real = chain.label_mask.gather(1, labels.flatten(1)).view_as(labels)
                edges = edges.where(real[:, :-1] & real[:, 1:], 0)
            scores = scores + functional.pad(edges, (0, 0, 1, 0))
        return chain.zero_padding(scores).sum(1)

    def _padded(self, paths: Tensor) -> Tensor:
        if self.holes is not None:
            return self.holes.opened(paths.mT, -1).mT
        return paths.masked_fill(~self.potentials.active[:, None, :], -1)[:, :, : self.shape[1]]
