"""Landmarks and numbers, against enumeration and on scores that are set by hand."""

import itertools
import math

import pytest
import torch

from grounding.model.decoding import answer
from grounding.model.extensions.instances import Instances
from grounding.model.extensions.negation import RoleHead
from grounding.model.extensions.numbers import Numbers
from grounding.model.extensions.relations import relation_chances
from grounding.model.grounder import Vectors
from grounding.model.ranking import Decoding
from grounding.structures.batch import Scores
from tests.model.test_null_label import answered, batch_of


def square(x, y):
    return [x, y, x + 0.05, y + 0.05]


def test_the_chance_of_each_relation_is_that_of_enumeration():
    places, landmarks = (
        [(0.1, 0.5), (0.3, 0.12), (0.62, 0.8), (0.92, 0.42)],
        [(0.4, 0.62), (0.02, 0.1), (0.75, 0.3), (0.2, 0.9)],
    )
    chances = [0.9, 0.5, 0.7, 0.2]
    boxes, others = (torch.tensor([[square(*place) for place in own]]) for own in (places, landmarks))
    found = relation_chances(boxes, torch.tensor([chances]), others)[0]

    def winners(there, landmark):
        by_distance = sorted(there, key=lambda one: math.dist(places[one], landmark))
        yield from (by_distance[:1], by_distance[-1:])
        for sign, axis in ((1, 0), (1, 1), (-1, 0), (-1, 1)):
            before = [one for one in there if sign * places[one][axis] < sign * landmark[axis]]
            yield sorted(before, key=lambda one: sign * places[one][axis])[-1:]

    wanted = torch.zeros_like(found)
    for flags in itertools.product((False, True), repeat=len(places)):
        weight = math.prod(chance if flag else 1 - chance for chance, flag in zip(chances, flags, strict=True))
        for column, landmark in enumerate(landmarks):
            for relation, rows in enumerate(winners(list(itertools.compress(range(4), flags)), landmark)):
                wanted[relation, rows, column] += weight
    torch.testing.assert_close(found, wanted, atol=1e-4, rtol=0)


def test_a_landmark_is_not_the_nearest_to_itself():
    boxes = torch.tensor([[square(0.1, 0.5), square(0.3, 0.5), square(0.9, 0.5)]])
    nearest = relation_chances(boxes, torch.full((1, 3), 0.999), boxes)[0, 0]
    assert nearest.argmax(0).tolist() == [1, 0, 1]


@pytest.mark.parametrize("seed", range(5))
def test_no_weights_make_a_phrase_likelier_for_standing_in_a_sentence(seed):
    torch.manual_seed(seed)
    head, batch = RoleHead(4, 4), batch_of(2)
    torch.nn.init.constant_(head.pair[-1].bias, 5)
    batch = batch._replace(text=batch.text._replace(counts=torch.tensor([2]), spans=torch.tensor([[0, 1], [1, 2]])))
    scores = Scores(torch.randn(2, 3), torch.randn(1, 3, 3))
    scores = head(scores, batch, Vectors(torch.zeros(2, 4), torch.randn(2, 4), None, None))
    _, false = answered(scores, [5.0, -3.0])
    assert false.present <= 1 / (1 + math.exp(3)) + 1e-6


@pytest.mark.parametrize(("stated", "count"), [(None, 2), (3, 3)])
def test_a_stated_number_brings_in_a_doubtful_thing_from_outside_the_decoded_box(stated, count):
    batch = batch_of(1, labels=3)
    boxes = torch.tensor([[[0, 0, 0.2, 1], [0.25, 0, 0.45, 1], [0.8, 0, 1, 1], [0, 0, 0.45, 1]]])
    candidates = batch.candidates.widened(4)._replace(boxes=boxes, mask=torch.ones(1, 4, dtype=bool))
    numbers = Numbers(9.0 * (torch.arange(2, 9) == stated)[None] if stated else torch.zeros(1, 7))
    instances = Instances(torch.tensor([[3.0, 2, -2, -20]]), None, torch.ones(1))
    scores = Scores(torch.tensor([[0.0, 0, 0, 9]]), extras={"instances": instances, "numbers": numbers})
    (found,) = answer(batch._replace(candidates=candidates), scores, Decoding("viterbi", False, 0.5, 0, False))
    assert len(found.instances) == count and found.boxes[0][2] == pytest.approx(1 if stated else 0.45)
