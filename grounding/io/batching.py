"""Batches of token sequences in which little is padding."""

from collections.abc import Iterable, Iterator

# A pass has a fixed cost, which is about that of so many tokens.
_PADDING = 24


def similar_lengths(sequences: Iterable[tuple[int, ...]], most: int) -> Iterator[list[tuple[int, ...]]]:
    """At most `most` in each. The batches do not depend on the order in which the sequences come."""
    batch: list[tuple[int, ...]] = []
    for tokens in sorted(sequences, key=lambda tokens: (len(tokens), tokens)):
        if len(batch) == most or sum(len(tokens) - len(one) for one in batch) > _PADDING:
            yield batch
            batch = []
        batch.append(tokens)
    if batch:
        yield batch
