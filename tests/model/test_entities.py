"""Followers and rivals in decoding. The scores here are set by hand, and each phrase is on the left or on the right."""

import pytest
import torch

from grounding.model.decoding import answer
from grounding.model.extensions.counting import Counts
from grounding.model.pins import ABSENT, FREE
from grounding.model.ranking import Decoding
from grounding.structures.batch import Coreference, Scores
from tests.model.test_null_label import PLACES, batch_of

LEFT, RIGHT = (pytest.approx(place) for place in PLACES[:2])
TOGETHER = [[6.0, 0], [0, 6]]


def answered(
    lengths, emissions, transitions=(), follows=None, rivals=(), pins=None, presence=None, peers=None, presumed=False
):
    """`follows` has the antecedent of each follower."""
    count = sum(lengths)
    antecedents = torch.tensor([(follows or {}).get(row, -1) for row in range(count)])
    pairs = torch.tensor(rivals).long().view(-1, 2)
    coreference = Coreference(antecedents, pairs, torch.zeros(count, dtype=bool), (antecedents >= 0) & presumed)
    scores = Scores(
        torch.tensor(emissions).float(),
        torch.tensor(transitions).view(-1, 2, 2),
        extras={"counts": Counts(torch.tensor([peers] * count), None, None)} if peers else {},
        presence=torch.tensor(presence or [9.0] * count),
    )
    batch = batch_of(*lengths, labels=2)._replace(coreference=coreference)
    return answer(batch, scores, Decoding("viterbi", False, 0.5, 0.3), pins and torch.tensor(pins))


def boxes(*arguments, **options):
    return [one.boxes[0] for one in answered(*arguments, **options)]


@pytest.mark.parametrize("mentions", [2, 40])
def test_a_follower_takes_its_antecedents_answer_and_changes_nothing_of_it(mentions):
    (alone,) = answered([1], [[0.5, 0]], presence=[1.0])
    emissions, presence = [[0.5, 0], *[[0, 9]] * (mentions - 1)], [1.0, *[-5.0] * (mentions - 1)]
    found = answered([1] * mentions, emissions, follows=dict.fromkeys(range(1, mentions), 0), presence=presence)
    assert found == [alone] * mentions


def test_what_hangs_from_a_follower_is_evidence_and_saying_it_again_adds_none():
    # A man. He wears a hat. The hat is plainly on the right, and "he" alone would be on the left.
    once = answered([1, 2], [[1, 0], [30, 0], [0, 9]], [TOGETHER], {1: 0})
    assert [one.boxes[0] for one in once] == [RIGHT] * 3
    twice = answered([1, 2, 2], [[1, 0], *[[30, 0], [0, 9]] * 2], [TOGETHER] * 2, {1: 0, 3: 0})
    assert twice[0].probabilities == pytest.approx(once[0].probabilities, abs=1e-3)


def test_an_edge_from_an_antecedent_into_its_own_follower_ties_nothing():
    apart = [[0.0, 20], [20, 0]]
    assert boxes([2], [[2, 0], [2, 0]], [apart], {1: 0}) == [LEFT, LEFT]


def test_a_pin_on_the_antecedent_moves_its_followers_and_what_hangs_from_them():
    text = ([1, 2], [[3, 0], [3, 0], [1, 0]], [TOGETHER], {1: 0})
    assert boxes(*text) == [LEFT] * 3
    assert boxes(*text, pins=[1, FREE, FREE]) == [RIGHT] * 3
    assert [one.present == 0 for one in answered(*text, pins=[ABSENT, FREE, FREE])] == [True, True, False]


def test_another_man_takes_the_other_box_and_leaves_the_first_alone():
    first, second = answered([1, 1], [[2, 0], [9, 0]], rivals=[(0, 1)])
    assert first == answered([1], [[2, 0]])[0] and second.boxes[0] == RIGHT
    assert boxes([1, 1], [[2, 0], [9, 0]], rivals=[(0, 1)], pins=[FREE, 0]) == [RIGHT, LEFT]


@pytest.mark.parametrize(("on_the_right", "is_present"), [(4.0, True), (-4.0, False)])
def test_another_one_is_there_only_if_the_photo_has_a_second(on_the_right, is_present):
    first, second = answered([1, 1], [[9, 0]] * 2, rivals=[(0, 1)], peers=[5.0, on_the_right])
    assert first.present > 0.99 and (second.present > 0.5) == is_present


@pytest.mark.parametrize(
    ("peers", "presence", "place"), [([4.0, 4], 9.0, LEFT), ([-4.0, 4], 9.0, RIGHT), ([4.0, 4], -4.0, RIGHT)]
)
def test_a_presumed_antecedent_holds_only_if_its_box_shows_such_a_thing(peers, presence, place):
    options = {"follows": {1: 0}, "peers": peers, "presence": [9.0, presence], "presumed": True}
    assert boxes([1, 1], [[5, 0], [0, 5]], **options) == [LEFT, place]
