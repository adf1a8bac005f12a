"""Numbering the entities, and a person's word on who is who. The answers here are set by hand."""

import pytest

from grounding import GroundingError
from grounding.model.ranking import Ranking
from grounding.prediction.constraints import Constraints
from grounding.prediction.entities import resolve, spread_pins
from grounding.structures.records import Caption, Mention, Phrase
from grounding.text.coreference import Options
from grounding.text.passages import Passage

LEFT, NEARLY_LEFT, RIGHT = (0, 0, 40, 100), (2, 0, 44, 100), (60, 0, 100, 100)


def passage(*mentions):
    """Each is an antecedent's row, or the `Options` of a mention that finds its own box."""
    phrases = [
        Phrase((2 * row, 2 * row + 1), mention=Mention("a", antecedent=one) if isinstance(one, int) else Mention())
        for row, one in enumerate(mentions)
    ]
    options = tuple(Options() if isinstance(one, int) else one for one in mentions)
    return Passage(Caption(0, "a b c d", tuple(phrases)), tuple(range(len(phrases))), options)


@pytest.mark.parametrize(
    ("options", "box", "present", "joins"),
    [
        (Options(frozenset({0})), NEARLY_LEFT, 1.0, True),
        (Options(frozenset({0})), RIGHT, 1.0, False),
        (Options(frozenset({0})), LEFT, 0.1, False),
        (Options(), LEFT, 1.0, False),
        (Options(frozenset({0}), frozenset({0})), LEFT, 1.0, False),
    ],
)
def test_a_mention_joins_an_entity_if_the_boxes_agree_and_the_words_allow_it(options, box, present, joins):
    rankings = [Ranking([LEFT], [1.0], None), Ranking([box], [1.0], None, present=present)]
    assert resolve(passage(Options(), options), rankings, {}) == [0, 0 if joins else 1]


def test_a_pin_holds_for_the_mentions_that_have_none_of_their_own():
    assert spread_pins({1: LEFT, 3: RIGHT}, [0, 0, 2, 0]) == {0: LEFT, 1: LEFT, 3: RIGHT}


@pytest.mark.parametrize(
    ("same", "different", "antecedents", "rivals"),
    [
        ([(3, 1)], [], [None, 0, 0, 0], [(), (), (), ()]),
        ([], [(2, 0)], [None, 0, None, None], [(), (), (0,), ()]),
        ([(0, 2)], [(1, 2)], [None, None, 0, None], [(), (0,), (), ()]),
        ([(1, 3)], [(0, 3)], [None, None, 0, 1], [(), (0,), (), ()]),
    ],
)
def test_constraints_overrule_the_text_and_leave_the_rest_of_it(same, different, antecedents, rivals):
    phrases = Constraints.checked(same, different, 4).applied(passage(Options(), 0, 0, Options())).caption.phrases
    assert [one.mention.antecedent for one in phrases] == antecedents
    assert [one.mention.rivals for one in phrases] == rivals


@pytest.mark.parametrize(
    ("same", "different", "message"),
    [([(0, 1), (1, 2)], [(0, 2)], "both"), ([(0, 9)], [], "3 phrases"), ([0, 1], [], "pairs"), ([], [(1, 1)], "both")],
)
def test_constraints_that_cannot_hold_are_refused(same, different, message):
    with pytest.raises(GroundingError, match=message):
        Constraints.checked(same, different, 3)


def test_a_predictor_takes_them(small, scene):
    caption = "[A red circle] is here. [A blue square] is too. [The circle] is large."
    assert [one.entity for one in small.predict(scene, caption)] == [0, 1, 0]
    first, second, third = small.predict(scene, caption, same=[(0, 1)], different=[(0, 2)])
    assert (first.entity, second.entity, third.entity) == (0, 0, 1) and first.box == second.box != third.box
    assert [one.phrase for one in small.explain(scene, caption, same=[(0, 1)]).phrases][1].box == first.box
    with pytest.raises(GroundingError, match="classes"):
        small.predict(scene, ["circle", "square"], same=[(0, 1)])


@pytest.mark.parametrize(("box", "entity"), [(LEFT, 0), (RIGHT, 1)])
def test_a_presumed_follower_is_of_its_antecedents_entity_only_if_it_took_its_box(box, entity):
    text = passage(Options(), 0)
    first, second = text.caption.phrases
    text = text._replace(caption=text.caption._replace(phrases=(first, second.with_mention(words=None))))
    assert resolve(text, [Ranking([LEFT], [1.0], None), Ranking([box], [1.0], None)], {}) == [0, entity]
