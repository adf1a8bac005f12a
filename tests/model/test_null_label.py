"""The chain with its null label, against enumeration."""

import itertools
import math

import pytest
import torch

from grounding.model.chains import as_trees
from grounding.model.decoding import answer
from grounding.model.extensions.counting import counts_beyond, pick_loss
from grounding.model.extensions.negation import Roles
from grounding.model.extensions.null_label import given, holds, null_label_loss, with_null_label, without_the_null
from grounding.model.pins import ABSENT, FREE
from grounding.model.ranking import Decoding
from grounding.structures.batch import Batch, Candidates, Gold, Scores, Text

PLACES = [[0, 0, 0.4, 1], [0.6, 0, 1, 1], [0.4, 0.4, 0.6, 0.6]]


def batch_of(*lengths, labels=3):
    phrases = sum(lengths)
    candidates = Candidates(
        torch.tensor(PLACES[:labels]).expand(phrases, -1, -1),
        torch.zeros(phrases, labels, 2, dtype=torch.long),
        torch.ones(phrases, labels, dtype=torch.bool),
        torch.zeros(phrases, labels, 0),
        torch.zeros(phrases, 0),
    )
    text = Text(torch.zeros(0), torch.zeros(0, 0), torch.ones(len(lengths)), torch.zeros(phrases, 2))
    return Batch(
        text,
        torch.zeros(1, 1),
        candidates,
        torch.repeat_interleave(torch.tensor(lengths)),
        torch.zeros(phrases, dtype=torch.bool),
    )


def answered(scores, presence, pins=None, absent_below=0.3, parts=None):
    batch = batch_of(len(presence), labels=scores.emissions.shape[1])
    batch = batch if parts is None else batch._replace(parts=parts)
    return answer(
        batch, scores._replace(presence=torch.tensor(presence)), Decoding("viterbi", False, 0.5, absent_below), pins
    )


def with_roles(scores, **given):
    logits = {name: torch.full((len(scores.emissions),), -9.0) for name in ("describes", "denied")}
    given = {name: torch.as_tensor(value).float() for name, value in given.items()}
    return scores.with_extra("roles", Roles(**{"links": torch.zeros(len(scores.emissions)), **logits, **given}))


def paths(batch, scores):
    """The probability of each labelling."""
    count, labels = scores.emissions.shape
    edges = [(parent, child) for child, parent in enumerate(batch.parents().tolist()) if parent >= 0]
    weights = {
        path: math.exp(
            sum(scores.emissions[row, label] for row, label in enumerate(path))
            + sum(scores.transitions[edge, path[parent], path[child]] for edge, (parent, child) in enumerate(edges))
        )
        for path in itertools.product(range(labels), repeat=count)
    }
    return {path: weight / sum(weights.values()) for path, weight in weights.items()}


def drawn(seed):
    torch.manual_seed(seed)
    batch, scores = batch_of(4), with_roles(Scores(torch.randn(4, 3), 2 * torch.randn(3, 3, 3)), links=torch.randn(4))
    if seed % 2:
        batch = batch._replace(tree=torch.tensor([-1, *(int(torch.randint(row, ())) for row in (1, 2, 3))]))
    denied = (torch.rand(4) < 0.4) & batch.follows()
    return batch, scores, denied, with_null_label(batch, scores, torch.randn(4), denied)


@pytest.mark.parametrize("seed", range(12))
def test_a_description_holds_with_the_joint_probability_of_its_parts(seed):
    batch, _, denied, whole = drawn(seed)
    describes, chances = ((torch.rand(4) < 0.5) & batch.follows()) | denied, paths(batch, whole)

    def as_said(path, row):
        later = [other for other in range(4) if batch.parents()[other] == row and describes[other]]
        return all((path[other] == 3) == denied[other] and as_said(path, other) for other in later)

    wanted = [sum(p for path, p in chances.items() if path[row] != 3 and as_said(path, row)) for row in range(4)]
    assert holds(as_trees(batch, whole), describes, denied).tolist() == pytest.approx(wanted, abs=1e-5)


@pytest.mark.parametrize("seed", range(12))
def test_which_are_null_and_where_the_rest_are_make_up_the_whole_chain(seed):
    batch, scores, denied, whole = drawn(seed)
    gone = (torch.rand(4) < 0.4) | denied
    gone[seed % 4 if not denied[seed % 4] else 0] = False
    fitting = {
        path: chance for path, chance in paths(batch, whole).items() if [one == 3 for one in path] == gone.tolist()
    }
    total = sum(fitting.values())
    assert 4 * null_label_loss(batch, whole, gone).item() == pytest.approx(-math.log(total), abs=1e-4)
    rest = paths(
        batch.select((~gone).nonzero()[:, 0]), without_the_null(batch, given(batch, scores, whole, gone), gone)
    )
    assert list(rest.values()) == pytest.approx([chance / total for chance in fitting.values()], abs=1e-5)


def test_leaving_phrases_out_keeps_each_captions_edges_apart():
    batch, transitions = batch_of(2, 3, 1, 2), torch.arange(4.0)[:, None, None].expand(-1, 3, 3) + 1
    gone = torch.tensor([0, 1, 0, 1, 0, 0, 0, 0], dtype=torch.bool)
    left = without_the_null(batch, Scores(torch.zeros(8, 3), transitions), gone)
    assert left.transitions[:, 0, 0].tolist() == [0, 4] and left.emissions[:, 0].tolist() == [1, 2, 0, 0, 0, 0]


def test_the_levels_of_the_potentials_say_nothing_of_presence():
    torch.manual_seed(0)
    scores = Scores(torch.randn(2, 3) + 7, 3 * torch.randn(1, 3, 3) - 20)
    assert [one.present for one in answered(scores, [2.0, -1.0])] == pytest.approx([0.881, 0.269], abs=1e-3)
    assert answered(with_roles(scores, links=[0, -5]), [2.0, -1.0])[1].present < 0.05


# The first person is the more prominent, and has the one hat.
HAT = Scores(torch.tensor([[1.0, 0], [0, -9]]), torch.tensor([[[0.0, 0], [-9, 0]]]))


def saying(denied):
    return with_roles(HAT, describes=[-9, 9], denied=[-9, denied])


def test_a_negation_picks_the_one_that_has_none():
    (wearer, hat), (other, no_hat) = (answered(saying(denied), [9.0, 4.0]) for denied in (-9, 9))
    assert wearer.boxes[0] == pytest.approx(PLACES[0]) and min(wearer.present, hat.present) > 0.9
    assert other.boxes[0] == pytest.approx(PLACES[1]) and other.probabilities[0] > 0.95
    assert other.present > 0.5 > no_hat.present and no_hat.boxes[0] == hat.boxes[0]


def test_pinning_the_hat_that_is_denied_gives_the_other_man():
    man, hat = answered(saying(9), [9.0, 4.0], torch.tensor([FREE, 0]))
    assert man.boxes[0] == pytest.approx(PLACES[1]) and man.present > 0.5
    assert hat.boxes[0] == pytest.approx(PLACES[0]) and hat.present == 1


def test_a_negation_is_in_doubt_where_there_is_no_chain_to_carry_it():
    assert answered(saying(9)._replace(transitions=None), [9.0, 4.0])[1].doubtful_negation


def test_with_no_hat_anywhere_the_description_fails_and_the_negation_holds():
    assert answered(saying(-9), [9.0, -4.0])[0].present < 0.05 < 0.95 < answered(saying(9), [9.0, -4.0])[0].present
    assert answered(HAT, [9.0, -4.0])[0].present > 0.95, "in a sentence, the man is still there"
    assert answered(HAT, [9.0, -4.0], parts=torch.tensor([False, True]))[0].present < 0.05


def test_a_negation_fails_where_everybody_has_one():
    everybody = saying(9)._replace(transitions=torch.zeros(1, 2, 2))
    assert answered(everybody, [9.0, 4.0])[0].present < 0.1


@pytest.mark.parametrize(("logits", "doubts"), [((-9, 9), 0), ((9, -9), 0), ((-9,), 0), ((9,), 1)])
def test_only_the_negation_of_a_phrase_that_stands_alone_is_in_doubt(logits, doubts):
    scores = Scores(HAT.emissions[: len(logits)], HAT.transitions[: len(logits) - 1])
    rankings = answered(with_roles(scores, denied=logits), [9.0, 4.0][: len(logits)])
    assert sum(one.doubtful_negation for one in rankings) == doubts


def test_an_absent_phrase_follows_its_neighbours_and_cannot_drag_them():
    torch.manual_seed(0)
    scores = Scores(torch.randn(3, 3), 3 * torch.randn(2, 3, 3))
    first, absent, last = answered(scores, [3.0, -3, 3])
    for found, emissions in ((first, scores.emissions[0]), (last, scores.emissions[2])):
        assert found.probabilities == pytest.approx(emissions.softmax(0).sort(descending=True)[0].tolist())
    assert answered(scores, [3.0, -3, 3], absent_below=0)[0].probabilities != first.probabilities
    assert absent.present < 0.3 and max(absent.probabilities) != pytest.approx(scores.emissions[1].softmax(0).max())
    pinned = answered(scores, [3.0, 3, 3], torch.tensor([FREE, ABSENT, FREE]))
    assert pinned[1].present == 0 and pinned[0].probabilities == pytest.approx(first.probabilities)


def test_counts_leave_out_duplicates_and_weigh_the_doubtful():
    lefts = torch.tensor([0.0, 0.01, 0.3, 0.6, 0.8])
    boxes = torch.stack([lefts, lefts * 0, lefts + 0.2, lefts * 0 + 1], 1)[None]
    counts = counts_beyond(boxes, torch.tensor([[1, 0.9, 1, 0.25, 1]]))
    to_the_left, to_the_right = counts[:, 0, 0].T.tolist(), counts[:, 3, 0].T.tolist()
    assert to_the_left == [[1, 0, 0, 0], [1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0.75, 0.25]]
    assert to_the_right[2:] == [[0, 0.75, 0.25, 0], [0, 1, 0, 0], [1, 0, 0, 0]]


@pytest.mark.parametrize(
    ("count", "direction", "is_true"), [(2, 0, True), (0, 3, True), (0, 0, False), (1, 0, False), (2, 3, False)]
)
def test_a_pick_is_taught_only_where_one_thing_is_meant_among_known_peers(count, direction, is_true):
    # The answer is the rightmost of three. The second phrase names several, and the third has no known peers.
    overlaps, peers = torch.tensor([[0.0, 1, 0]] * 3), torch.tensor([[1.0] * 3, [1.0] * 3, [0.0] * 3])
    gold = Gold(overlaps, None, None, None, torch.tensor([False, True, False]), peers, None)
    picks = torch.zeros(3, 4, 6)
    picks[0, count, direction] = 1
    loss = pick_loss(picks, batch_of(1, 1, 1).candidates, gold)
    assert 3 * loss.item() == pytest.approx(-math.log(is_true + 1e-3), abs=1e-4)
