"""What the words say of who is who. The linker's verdicts here are set by hand."""

import itertools

import pytest

from grounding.structures.records import Caption, Phrase
from grounding.text.coreference import WhoIsWho
from grounding.text.linker import BEING, PRONOUN, THING
from grounding.text.linking import Guesses, linked
from grounding.text.marks import read_marks
from grounding.text.sentences import sentences_of


def settled(typed, odds=0.0, antecedents=None):
    """Every pair has these `odds` of naming one thing."""
    text, spans = read_marks(typed)
    sentences = sentences_of(text, spans)
    caption = Caption(0, text, tuple(map(Phrase, spans)), tuple(sentences))
    pairs = list(itertools.combinations(range(len(spans)), 2))
    guesses = Guesses(
        kinds=[PRONOUN if text[slice(*span)] in ("He", "She") else THING for span in spans],
        classes=[BEING] * len(spans),
        sentences=[sum(end <= start for _, end in sentences) for start, _ in spans],
        coreference=dict.fromkeys(pairs, odds),
        antecedents=antecedents or {},
        parents=dict.fromkeys(pairs, 0.0),
    )
    return WhoIsWho(caption, linked(caption, set(), guesses), guesses)


def antecedents(who):
    return [phrase.mention.antecedent for phrase in who.phrases.values()]


@pytest.mark.parametrize("second", ["The man", "This man", "That same man", "The tall man"])
def test_a_bare_second_mention_follows_the_first_and_is_looked_for_by_its_words(second):
    who = settled(f"[A tall man] runs. [{second}] waves.", odds=-2)
    assert antecedents(who) == [None, 0] and who.phrases[1].mention.words == "A tall man"


@pytest.mark.parametrize(
    "second",
    [
        "[The man] on the right sits",
        "[The short man] sits",
        "[The man] wearing red sits",
        "On the left, [the man] sits",
        "[A man] sits",
    ],
)
def test_a_mention_that_says_something_of_its_own_finds_its_own_box(second):
    who = settled(f"[A man] runs. {second}.", odds=9)
    assert antecedents(who) == [None, None] and who.options[1].allowed == {0}


@pytest.mark.parametrize(("odds", "antecedent", "may_join"), [(3, 0, False), (0, None, True), (-9, None, False)])
def test_another_noun_follows_only_if_the_linker_is_sure(odds, antecedent, may_join):
    who = settled("[A woman] runs. [The mother] waves.", odds)
    assert (antecedents(who)[1], bool(who.options[1].allowed)) == (antecedent, may_join)


def test_this_with_a_new_noun_is_left_for_the_photo_to_decide():
    who = settled("[A man] runs. [This fellow] waves. [He] sits.", odds=-9, antecedents={(1, 2): 5})
    assert antecedents(who) == [None, 0, 1]
    assert [phrase.is_presumed for phrase in who.phrases.values()] == [False, True, False]


def test_a_noun_of_the_other_gender_is_somebody_else():
    who = settled("[A man] runs. [That girl] waves.", odds=9)
    assert antecedents(who) == [None, None] and not who.options[1].allowed


def test_every_follower_goes_back_to_the_mention_that_finds_the_box():
    who = settled("[A man] runs. [The man] waves. [He] sits.", antecedents={(1, 2): 5})
    assert antecedents(who) == [None, 0, 0]


def test_another_man_is_none_of_the_earlier_ones_and_the_other_man_is_not_the_last():
    who = settled("[A man] runs. [Another man] sits. [Another man] waves. [The other man] on the left waits.", odds=9)
    assert [phrase.mention.rivals for phrase in who.phrases.values()] == [(), (0,), (0, 1), (2,)]
    assert who.options[2].ruled_out == {0, 1}
