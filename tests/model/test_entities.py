"""The mentions of an entity are one variable. The scores here are set by hand."""

import math

import pytest
import torch

from grounding.model.decoding import answer
from grounding.model.pins import ABSENT, FREE
from grounding.model.ranking import Decoding
from grounding.structures.batch import Coreference, Scores
from tests.model.test_null_label import PLACES, Fixed, batch_of, with_roles

LEFT, RIGHT = (pytest.approx(place) for place in PLACES[:2])
TOGETHER = [[6.0, 0], [0, 6]]


def answered(
    lengths, emissions, transitions=(), odds=None, pronouns=(), pins=None, presence=None, denied=None, rivals=()
):
    """`odds` has the log odds of coreference by (later, earlier). Each phrase is on the left or on the right."""
    count = sum(lengths)
    table = torch.full((count, count), -math.inf)
    for (later, earlier), value in (odds or {}).items():
        table[later, later - earlier - 1] = value
    flags = torch.tensor([row in pronouns for row in range(count)])
    batch = batch_of(*lengths, labels=2)._replace(
        coreference=Coreference(table, flags, torch.zeros_like(flags), torch.tensor(rivals).long().view(-1, 2))
    )
    scores = Scores(torch.tensor(emissions).float(), torch.tensor(transitions).view(-1, 2, 2))
    network = Fixed(with_roles(scores, denied=denied) if denied else scores, presence or [9.0] * count)
    return answer(network, batch, Decoding("viterbi", False, 0.5, 0.3), pins and torch.tensor(pins), explain=True)


def test_the_evidence_of_mentions_adds_up_and_they_share_the_answer():
    emissions = [[0.5, 0], [0, 2], [0, 2]]
    assert answered([1, 1, 1], emissions)[0].boxes[0] == LEFT
    first, *others = answered([1, 1, 1], emissions, odds={(1, 0): 9, (2, 0): 9}, presence=[3.0, 1, -1])
    assert first.boxes[0] == RIGHT and first.present == pytest.approx(1 / (1 + math.exp(-1)), abs=1e-4)
    assert all(one._replace(reasons=None) == first._replace(reasons=None) for one in others)


def test_a_pronoun_brings_its_edges_and_no_evidence_of_its_own():
    # A man. He wears a hat. The hat is plainly on the right, and "he" alone would be on the left.
    man, he, hat = answered([1, 2], [[1, 0], [30, 0], [0, 9]], [TOGETHER], {(1, 0): math.inf}, pronouns=[1])
    assert man.boxes[0] == he.boxes[0] == hat.boxes[0] == RIGHT and man.leader == he.leader != hat.leader


@pytest.mark.parametrize(("second", "is_one"), [([9, 0], True), ([0, 9], False)])
def test_the_photo_decides_where_the_text_is_unsure(second, is_one):
    first, other = answered([1, 1], [[9, 0], second], odds={(1, 0): 0})
    assert (first.leader == other.leader) == is_one


def test_an_edge_within_an_entity_is_dropped_and_a_cycle_is_broken():
    apart = [[0.0, 20], [20, 0]]
    assert [one.boxes[0] for one in answered([2], [[2, 0], [2, 0]], [apart], {(1, 0): 20})] == [LEFT, LEFT]
    # Three sentences join three entities in a ring, and the weakest of their edges says nothing.
    ring = {(2, 1): 20, (4, 3): 20, (5, 0): 20}
    found = answered([2, 2, 2], [[3, 0], *[[0, 0]] * 5], [TOGETHER, [[0.0, 0], [0, 0]], apart], ring)
    assert [one.boxes[0] for one in found] == [LEFT, LEFT, LEFT, RIGHT, RIGHT, LEFT]


def test_a_pin_on_any_mention_moves_the_entity_and_what_hangs_from_it():
    text = ([2, 1], [[3, 0], [1, 0], [3, 0]], [TOGETHER], {(2, 0): 9})
    assert [one.boxes[0] for one in answered(*text)] == [LEFT] * 3
    assert [one.boxes[0] for one in answered(*text, pins=[FREE, FREE, 1])] == [RIGHT] * 3
    assert [one.present == 0 for one in answered(*text, pins=[FREE, FREE, ABSENT])] == [True, False, True]
    first, _, last = answered(*text, pins=[0, FREE, 1])
    assert (first.boxes[0], last.boxes[0]) == (LEFT, RIGHT) and first.leader != last.leader


def test_a_negated_phrase_is_no_mention():
    hat, _, no_hat = answered([1, 2], [[9, 0]] * 3, [TOGETHER], {(2, 0): 20}, denied=[-9, -9, 9])
    assert hat.leader != no_hat.leader and hat.present > 0.99


def test_another_man_in_the_next_sentence_takes_the_other_box():
    found = answered([1, 1], [[3, 0], [2, 0]], odds={(1, 0): -5}, rivals=[(0, 1)])
    assert [one.boxes[0] for one in found] == [LEFT, RIGHT]
