"""Quick work in a real browser does what it meant, however late the server answers."""

import pytest
from playwright.sync_api import expect

from tests.annotator.gestures import click, confirm, drag, draw, enter, holding, point, saved, until
from tests.prediction.paint import painted
from tests.support import read_json

pytestmark = pytest.mark.slow
CAPTION = "[a red square] above [a blue square]"


def test_a_key_or_a_drag_acts_on_the_highlighted_box(opened, folder):
    page = opened
    enter(page, "New classes", "dog, cat")
    expect(page.locator("#classes li").last).to_contain_text("none here")
    for left in range(0, 100, 20):
        drag(page, left + 2, 30, left + 14, 42)
    point(page, 8, 36), drag(page, 14, 42, 16, 60)
    point(page, 28, 36)
    assert (
        page.locator("#canvas .target").bounding_box()["x"] == page.locator("#canvas .box").nth(1).bounding_box()["x"]
    )
    page.keyboard.press("Delete")
    for x in (48, 68, 88):
        point(page, x, 36), page.keyboard.press("2")
    page.locator("#classes .choice").first.click()
    drag(page, 68, 36, 68, 56)
    drag(page, 100, 90, 110, 100), page.keyboard.press("ArrowRight"), page.keyboard.press("ArrowRight")
    expect(page.locator("#name")).to_have_text("0.png")
    confirm(page)
    cats = [(2, 42, 30, 12, 12), (2, 62, 50, 12, 12), (2, 82, 30, 12, 12)]
    assert saved(page, folder, 1) == [(1, 2, 30, 14, 30), (1, 102, 90, 10, 10), *cats]


def test_a_new_class_is_searched_on_a_slow_server_and_nothing_unseen_is_confirmed(opened, folder):
    page, boxes = opened, opened.locator("#canvas .box")
    polls, searches = holding(page, "**/api/project*"), holding(page, "**/suggest")
    until(page, lambda: polls)
    early = polls[0].fetch()
    enter(page, "New classes", "red, yeti")
    until(page, lambda: len(polls) > 1)
    polls[1].continue_()
    until(page, lambda: searches)
    polls[0].fulfill(response=early)
    page.unroute("**/api/project*")
    page.wait_for_timeout(1000), page.keyboard.press("Enter")
    expect(page.locator("#message")).to_contain_text("not answered yet")
    expect(page.locator("#state")).to_have_text("Looking…")
    searches[0].continue_(), page.unroute("**/suggest")
    expect(boxes).to_have_count(3)
    expect(page.locator("#classes li").last).to_contain_text("none here")
    expect(page.locator("#progress")).to_contain_text("0 of 3")
    confirm(page)
    assert saved(page, folder, 1) == sorted((1, x, y, 20, 20) for x, y, _, _ in painted(0)[1]["red"])
    enter(page, "New classes", "unicorn")
    click(page, "They have none")
    until(page, lambda: len(read_json(folder / "coco.json")["categories"]) == 3)
    assert len(saved(page, folder, 1)) == 3


def test_a_pin_is_waited_for_and_only_its_latest_answer_counts(opened, folder):
    page, rows = opened, opened.locator("#phrases li")
    click(page, "Sentence")
    held = holding(page, "**/ground")
    enter(page, "Caption", CAPTION)
    expect(page.get_by_role("button", name="Finding…")).to_be_visible()
    until(page, lambda: held), held[0].continue_()
    expect(rows).to_have_count(2)
    assert page.evaluate("document.activeElement.tagName") == "BODY"
    draw(page, 10, 20, 50, 60), until(page, lambda: len(held) == 2)
    drag(page, 11, 21, 11, 31), until(page, lambda: len(held) == 3)
    page.keyboard.press("Enter")
    expect(page.locator("#message")).to_contain_text("not answered yet")

    def answer(route, box):
        reply = route.fetch().json()
        reply["sentence"]["boxes"] = [{"label": 1, "box": box, "score": 0.5}]
        route.fulfill(json=reply)

    page.keyboard.press("d"), page.wait_for_timeout(300)
    expect(page.locator("#name")).to_have_text("0.png")
    answer(held[2], [100, 100, 110, 110]), answer(held[1], [70, 70, 80, 80])
    expect(page.locator("#name")).not_to_have_text("0.png")
    page.keyboard.press("a")
    expect(page.locator("#name")).to_have_text("0.png")
    confirm(page)
    assert [box[1:] for box in saved(page, folder, 1)][-1] == (100, 100, 10, 10)


def test_sentences_in_the_other_tab_are_not_confirmed_and_undo_shows_them(opened, folder):
    page, boxes = opened, opened.locator("#canvas .box")
    enter(page, "New classes", "yeti")
    click(page, "Sentence")

    def four(route):
        reply = route.fetch().json()
        if not reply["sentence"]["pinned"]:
            reply["sentence"]["boxes"] = [
                {"label": 0, "box": [x, 5, x + 10, 15], "score": 0.5} for x in (5, 25, 45, 65)
            ]
        route.fulfill(json=reply)

    page.route("**/ground", four)
    enter(page, "Caption", "[Four people]")
    expect(boxes).to_have_count(4)
    drag(page, 85, 5, 95, 15)
    expect(boxes).to_have_count(5)
    click(page, "Classes"), page.keyboard.press("Control+z")
    expect(page.locator("#canvas .changed")).to_have_count(1)
    expect(page.locator("#sentence")).to_be_visible()
    expect(boxes).to_have_count(4)
    expect(page.locator("#status")).to_have_text("All changes saved")
    page.reload()
    expect(page.locator("#classes li")).to_contain_text("none here")
    confirm(page), saved(page, folder, 1)
    assert "Four people" not in (folder / "train.jsonl").read_text()


def test_a_slow_double_click_removes_one_photo_and_removals_are_undone(opened, tmp_path):
    page, progress = opened, opened.locator("#progress")
    click(page, "Remove photo")
    expect(page.locator("#name")).to_have_text("1.png")
    page.wait_for_timeout(500), page.mouse.down(), page.mouse.up(), page.wait_for_timeout(1000)
    expect(progress).to_contain_text("of 2")
    page.keyboard.press("Control+z")
    expect(page.locator("#name")).to_have_text("0.png")
    expect(progress).to_contain_text("of 3")
    page.keyboard.press("Control+y")
    expect(progress).to_contain_text("of 2")
    click(page, "Import…"), enter(page, "The path of a folder", str(tmp_path / "photos"))
    expect(progress).to_contain_text("of 3")
    assert page.evaluate("document.activeElement.tagName") == "BODY"
    enter(page, "New classes", "red")
    expect(page.locator("#canvas .box")).to_have_count(3)
    click(page, "Edit"), click(page, "Remove class")
    expect(page.locator("#canvas .box")).to_have_count(0)
    page.keyboard.press("Control+z")
    expect(page.locator("#canvas .box")).to_have_count(3)
    page.set_input_files(
        "#files", [{"name": name, "mimeType": "image/png", "buffer": b"x"} for name in ("p.png", "q.png")]
    )
    expect(page.locator("#message")).to_contain_text("p.png")
    expect(page.locator("#message")).to_contain_text("q.png")


def test_the_explanation_follows_the_box_on_screen(opened):
    page, summary = opened, opened.locator("#explanation p").first
    click(page, "Sentence"), enter(page, "Caption", CAPTION)
    expect(page.locator("#phrases li")).to_have_count(2)
    draw(page, 1, 1, 9, 9), click(page, "Why this box?")
    expect(summary).to_have_text("“a red square” is here because you said so.")
    page.keyboard.press("2"), draw(page, 105, 105, 115, 115)
    expect(summary).to_have_text("“a blue square” is here because you said so.")
    drag(page, 5, 5, 5, 5)
    expect(summary).to_contain_text("a red square")
    page.keyboard.press("Delete")
    expect(summary).to_contain_text("left out because you said so")
    expect(page.locator("#explanation")).not_to_contain_text("This box")


def test_a_model_too_weak_to_save_work_says_so(opened):
    def weak(route):
        route.fulfill(json=route.fetch().json() | {"history": [{"photos": 10, "before": 0.02, "after": 0.1}]})

    opened.route("**/api/project*", weak)
    expect(opened.locator("#learnt")).to_contain_text("too weak to save work")
    opened.unroute_all(behavior="ignoreErrors")


def test_a_clicked_box_keeps_a_handle_that_lies_inside_a_neighbour(opened, folder):
    page = opened
    enter(page, "New classes", "yeti")
    expect(page.locator("#classes li")).to_contain_text("none here")
    draw(page, 10, 10, 60, 60), draw(page, 45, 45, 75, 75), drag(page, 20, 20, 20, 20)
    point(page, 50, 50), drag(page, 60, 60, 65, 55)
    confirm(page)
    assert saved(page, folder, 1) == [(1, 10, 10, 55, 45), (1, 45, 45, 30, 30)]
