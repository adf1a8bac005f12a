"""Text as people paste it. Every character keeps its position."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from grounding.text.marks import read_marks
from grounding.text.markup import plain_text
from grounding.text.sentences import sentences_of


def sentences(typed):
    text, marks = read_marks(typed)
    return [" ".join(text[slice(*span)].split()) for span in sentences_of(text, marks)], marks


@pytest.mark.parametrize(
    "form",
    [
        "{}. {}.",
        '"{}. {}."',
        "“{}. {}.”",
        "1. {}.\n2. {}.",
        "1) {}\r\n2) {}",
        "1. {}. 2. {}.",
        "- {}\n- {}",
        "• {}\n• {}",
        "> {}.\n> {}.",
        "## {}\n\n**{}.**",
        "<p>{}</p><p>{}</p>",
        "<ul><li>{}.</li><li><b>{}</b>.</li></ul>",
        "{} [1]. {} [2, 3].",
        "{}[^1]. {}.<sup>2</sup>",
        "{} [Liu, 2019]. {} https://example.org/a_(b)/c.",
        "[{}](page.html). {}. #dogs #park",
        "| {} | {} |\n|---|---|",
    ],
)
def test_markup_changes_no_sentence_and_marks_no_phrase(form):
    found, marks = sentences(form.format("A man lies on a bench", "A dog sits"))
    assert [one.rstrip(" .") for one in found] == ["A man lies on a bench", "A dog sits"]
    assert marks == []


def test_a_mark_stays_a_mark_beside_a_footnote_and_a_link():
    typed = "[A dog] sits [1] by [the gate](gate.html) with [a **red** ball]."
    assert [typed[slice(*span)] for span in sentences(typed)[1]] == ["A dog", "a **red** ball"]


@given(st.text("ab <>/[]()*_#\n-1.&;é😀`|"))
def test_the_plain_text_is_as_long_as_the_typed_one(typed):
    assert len(plain_text(typed)) == len(typed)


def test_no_sentence_ends_inside_a_phrase_or_outgrows_the_encoder():
    text = "A sign says Stop. Go on. Dr. Lee waits."
    assert [text[slice(*span)] for span in sentences_of(text, [(12, 20)])] == [text[:24], "Dr. Lee waits."]
    assert len(sentences_of("word " * 250)) == 3
