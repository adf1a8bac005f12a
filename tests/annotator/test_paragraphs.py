"""Paragraphs on the page, in a real browser: who is who, and correcting the text."""

import json

import pytest
from playwright.sync_api import expect

from tests.annotator.gestures import click, confirm, drag, draw, enter, holding, point, saved, until

pytestmark = pytest.mark.slow
# The detector of these tests knows the colours alone.
TEXT = "[A red skier] passes [a green tree]. [He] waves. [A blue dog] barks."


@pytest.fixture
def page(opened):
    click(opened, "Sentence"), enter(opened, "Caption", TEXT)
    expect(opened.locator("#passage mark")).to_have_count(4)
    return opened


def mention(page, words):
    return page.locator("#passage mark", has_text=words).first


def answered(page):
    expect(page.locator("#state")).not_to_have_class("badge working")


def entities(page):
    answered(page)
    return page.locator("#passage mark").evaluate_all("marks => marks.map(mark => Number(mark.dataset.entity))")


def confirmed(page, folder):
    """The caption of each line of train.jsonl, with each phrase's entity and boxes."""
    confirm(page), saved(page, folder, 1)
    return [
        (
            line["caption"],
            [(one["entity"], [[*map(round, box)] for box in one.get("boxes", ())]) for one in line["phrases"]],
        )
        for line in map(json.loads, (folder / "train.jsonl").read_text().splitlines())
    ]


def test_an_entity_moves_through_any_of_its_mentions(page, folder):
    assert entities(page) == [0, 1, 0, 2]
    page.locator("#passage mark").nth(2).click(), draw(page, 50, 50, 56, 56), answered(page)
    mention(page, "A red skier").click(), drag(page, 53, 53, 73, 63)
    assert entities(page) == [0, 1, 0, 2]
    ((_, (skier, _, he, _)),) = confirmed(page, folder)
    assert skier == he == (0, [[70, 60, 76, 66]])


def test_phrases_are_joined_and_parted_and_both_are_undone(page, folder):
    mention(page, "A blue dog").click(), click(page, "Same as…"), mention(page, "a green tree").click()
    assert entities(page) == [0, 1, 0, 1]
    page.locator("#passage mark").nth(2).click(), click(page, "Not the same")
    assert entities(page) == [0, 1, 2, 1]
    for key, wanted in (("z", [0, 1, 0, 1]), ("z", [0, 1, 0, 2]), ("y", [0, 1, 0, 1]), ("y", [0, 1, 2, 1])):
        page.keyboard.press(f"Control+{key}")
        until(page, lambda wanted=wanted: entities(page) == wanted)
    ((_, (skier, tree, he, dog)),) = confirmed(page, folder)
    assert tree == dog and skier[0] != he[0] and skier[1] != he[1]


def test_drawing_again_replaces_a_box_and_correcting_the_text_replaces_the_sentence(page, folder):
    draw(page, 10, 10, 16, 16), answered(page), draw(page, 50, 50, 56, 56), answered(page)
    click(page, "One more box"), draw(page, 70, 70, 76, 76), answered(page)
    expect(page.get_by_label("Caption")).to_have_value(TEXT)
    enter(page, "Caption", TEXT.replace("passes", "rounds"))
    expect(page.locator("#passage")).to_contain_text("rounds")
    ((caption, (skier, *_)),) = confirmed(page, folder)
    assert "rounds" in caption and skier == (0, [[50, 50, 56, 56], [70, 70, 76, 76]])


def test_a_text_that_cannot_be_read_costs_neither_itself_nor_the_one_before(page):
    enter(page, "Caption", TEXT + " [A")
    expect(page.locator("#message")).to_contain_text("bracket")
    expect(page.locator("#passage mark")).to_have_count(4)
    expect(page.get_by_label("Caption")).to_have_value(TEXT + " [A")


def test_a_sentence_is_kept_though_its_photo_is_left_before_the_answer(page):
    held = holding(page, "**/ground")
    enter(page, "Caption", "[A boat] sails")
    until(page, lambda: held), page.keyboard.press("d"), held[0].continue_(), page.unroute("**/ground")
    expect(page.locator("#name")).not_to_have_text("0.png")
    page.keyboard.press("a")
    expect(page.locator("#captions li")).to_have_count(2)
    expect(page.locator("#passage")).to_have_text("A boat sails")


def test_the_text_and_the_boxes_light_each_other_and_a_doubt_shows(page):
    draw(page, 50, 50, 56, 56), answered(page), page.keyboard.press("Escape")
    page.locator("#passage mark").nth(2).hover()
    expect(page.locator("#canvas .box.lit")).to_have_count(1)
    point(page, 53, 53)
    expect(page.locator("#passage .lit")).to_have_text(["A red skier", "He"])

    def doubting(route):
        reply = route.fetch().json()
        reply["sentence"]["boxes"] = [{"label": row, "box": [row, 5, row + 9, 20], "score": 0.9} for row in range(29)]
        for row, phrase in enumerate(reply["sentence"]["phrases"]):
            phrase["entity"] = row
        reply["sentence"]["phrases"][-1]["present"] = 0.12
        route.fulfill(json=reply)

    page.route("**/ground", doubting)
    enter(page, "Caption", " ".join(f"[Thing {number}] is here." for number in range(30)))
    expect(page.locator("#passage .doubted")).to_have_text("Thing 29")
    expect(page.locator("#phrases li").last).to_contain_text("doubted, 12%")
    colours = page.locator("#phrases .swatch").evaluate_all("all => all.map(one => one.style.background)")
    assert len(set(colours)) == len(colours)
    click(page, "Why this box?")
    expect(page.locator("#explanation table").first).to_be_in_viewport()
