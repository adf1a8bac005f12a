"""The CRF by listing every path, in plain Python. It shares no code with the package."""

import itertools
import math


def score(emissions, transitions, path):
    total = sum(emissions[t][label] for t, label in enumerate(path))
    return total + sum(transitions[t][a][b] for t, (a, b) in enumerate(itertools.pairwise(path)))


class Enumerated:
    def __init__(self, emissions, transitions, length, labels):
        self.scores = {path: score(emissions, transitions, path) for path in itertools.product(labels, repeat=length)}
        self.allowed = {path: value for path, value in self.scores.items() if value > -math.inf}
        self.log_z = -math.inf
        if self.allowed:
            peak = max(self.allowed.values())
            self.log_z = peak + math.log(sum(math.exp(value - peak) for value in self.allowed.values()))
        self.log_p = {path: value - self.log_z for path, value in self.allowed.items()}

    def probability(self, start, *labels):
        """That the path has these labels from position `start` on."""
        return sum(math.exp(value) for path, value in self.log_p.items() if path[start : start + len(labels)] == labels)

    def entropy(self):
        return -sum(math.exp(value) * value for value in self.log_p.values())

    def kl_from(self, targets):
        total = 0.0
        for path in self.scores:
            q = math.prod(targets[t][label] for t, label in enumerate(path))
            if q > 0:
                total += q * (math.log(q) - self.log_p.get(path, -math.inf))
        return total
