"""In a real browser, the page keeps what it has learnt, and never says more than it did."""

import signal
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

from grounding import Predictor
from grounding.annotator.documents import Document, Mark
from grounding.annotator.importing import add_photo
from grounding.annotator.workspace import opened as opened_folder
from grounding.io.images import image_bytes
from tests.annotator.gestures import click, confirm, drag, draw, enter, holding, saved, until
from tests.prediction.paint import painted

pytestmark = pytest.mark.slow


@pytest.fixture
def taught(folder):
    """Five photos whose red cells are confirmed as "cherry", a name that means nothing to the detector, and a sixth."""
    with opened_folder(folder) as project:
        project.add_class("cherry")
        for seed in range(6):
            image, gold = painted(seed)
            number = add_photo(project, f"{seed}.png", image_bytes(image, folder / "a.png"))
            if seed < 5:
                project.save(number, Document(boxes=[Mark(label=1, box=box) for box in gold["red"]], classes=[1]), True)


def found_by(folder, name):
    return Predictor(folder / "model.safetensors", trust=True).detect(painted(5)[0], [name])


def test_the_learnt_model_is_on_screen_after_learning_a_rename_and_a_restart(page, serving, taught, folder):
    boxes = page.locator("#canvas .box")
    with serving("--effort", "fast") as address:
        page.goto(address)
        expect(boxes).to_have_count(3)
        click(page, "Edit"), page.get_by_label("Name", exact=True).fill("plum"), click(page, "Save")
        expect(page.locator("#classes")).to_contain_text("plum")
        until(page, lambda: (model := folder / "model.safetensors").exists() and b"plum" in model.read_bytes())
        expect(page.locator("#learning")).to_be_hidden()
    assert len(found_by(folder, "plum")) == 3 and Predictor(folder / "model.safetensors", trust=True).effort == "fast"
    with serving() as address:
        replies = []
        page.on("response", lambda reply: reply.url.endswith(("/suggest", "/open")) and replies.append(reply))
        page.goto(address)
        expect(boxes).to_have_count(3)
        suggested = [reply.json().get("suggested", reply.json()) for reply in replies]
        assert {len(one["boxes"]) for one in suggested if one} == {3}


def test_untouched_suggestions_follow_the_model_and_touched_ones_stay(opened):
    page, boxes = opened, opened.locator("#canvas .box")
    enter(page, "New classes", "red, blue")
    expect(boxes).to_have_count(6)
    draw(page, 1, 1, 4, 4)
    held = holding(page, "**/suggest")
    page.route("**/api/project*", lambda route: route.fulfill(json=route.fetch().json() | {"generation": "newer"}))
    until(page, lambda: held)
    held[0].fulfill(json={"boxes": [], "classes": [1, 2], "generation": "newer"})
    expect(page.locator("#classes .count")).to_have_text(["4", "none here"])
    page.unroute_all(behavior="ignoreErrors")


def test_a_stop_during_learning_is_clean_and_leaves_the_model_or_says_what_it_lacks(serving, taught, folder, capfd):
    with serving() as address:
        address.server.send_signal(signal.SIGINT)
        said, _ = address.server.communicate(timeout=120)
        assert address.server.wait() in (0, 1)
    assert "terminate" not in capfd.readouterr().err
    assert "has not learnt cherry" in said or len(found_by(folder, "cherry")) == 3


def test_a_change_to_a_photo_that_another_tab_removed_is_kept_or_said_to_be_lost(opened, folder):
    page, other = opened, opened.context.new_page()
    enter(page, "New classes", "yeti")
    expect(page.locator("#classes li")).to_contain_text("none here")
    for answer, status in (("Keep mine", "All changes saved"), ("Take theirs", "was not saved")):
        other.goto(page.url)
        expect(other.locator("#name")).to_have_text("0.png")
        click(other, "Remove photo")
        expect(other.locator("#name")).not_to_have_text("0.png")
        draw(page, 10, 10, 30, 30), click(page, answer)
        expect(page.locator("#status")).to_contain_text(status)
        expect(page.locator("#progress")).to_contain_text("of 3" if answer == "Keep mine" else "of 2")
        page.request.post(page.url.partition("?")[0] + "api/photos/1/open")


def test_an_export_names_what_it_left_out(opened, folder):
    page = opened
    enter(page, "New classes", "red")
    expect(page.locator("#canvas .box")).to_have_count(3)
    confirm(page), saved(page, folder, 1)
    enter(page, "New classes", "yeti"), click(page, "I will check them")
    page.locator("#photos button", has_text="0.png").click()
    expect(page.locator("#name")).to_have_text("0.png")
    draw(page, 1, 1, 4, 4)
    page.get_by_text("Export", exact=True).click(), click(page, "Write a YOLO folder")
    for place in ("#message", "#left-out"):
        for words in ("checked for: yeti", "not confirmed, in: 0.png", "not confirmed: 2"):
            expect(page.locator(place)).to_contain_text(words)


def test_an_import_that_renumbers_asks_once(opened, tmp_path):
    page, names = opened, [f"class {number}" for number in range(16)]
    for folder in ("images", "labels"):
        (tmp_path / "set" / folder).mkdir(parents=True)
    painted(9)[0].save(tmp_path / "set/images/a.png")
    (tmp_path / "set/labels/a.txt").write_text("0 0.5 0.5 0.2 0.2")
    (tmp_path / "set/classes.txt").write_text("\n".join(names))
    enter(page, "New classes", "red")
    for answer, count in (("Cancel", 1), ("Import with these numbers", 17)):
        click(page, "Import…"), enter(page, "The path of a folder", str(tmp_path / "set"))
        expect(page.locator("#renumbering tr").nth(1).locator("td")).to_have_text(["class 0", "0", "1"])
        click(page, answer)
        expect(page.locator("#classes li")).to_have_count(count)
    expect(page.locator("#unchecked li")).to_have_count(1)
    expect(page.locator("#remove")).to_be_in_viewport(ratio=1)


def test_a_review_goes_on_in_order_and_keeps_the_fields_that_nobody_touched(page, serving, folder, tmp_path):
    (tmp_path / "set").mkdir()
    names = [f"a_name_that_is_far_too_long_to_fit_{number:02}_in_the_list" for number in range(12)]
    corners = "<bndbox><xmin>10</xmin><ymin>10</ymin><xmax>40</xmax><ymax>40</ymax></bndbox>"
    item = f"<object><name>cell</name><pose>Left</pose><truncated>1</truncated>{corners}</object>"
    for number, name in enumerate(names):
        painted(number)[0].save(tmp_path / f"set/{name}.png")
        (tmp_path / f"set/{name}.xml").write_text(f"<annotation><segmented>1</segmented>{item}</annotation>")
    with serving(tmp_path / "set") as address:
        page.goto(address)
        label = page.locator("#photos button span", has_text=names[4])
        assert label.evaluate("one => one.scrollWidth <= one.clientWidth")
        label.click()
        expect(page.locator("#name")).to_contain_text(names[4])
        drag(page, 25, 25, 45, 25), confirm(page)
        expect(page.locator("#name")).to_contain_text(names[5])
        expect(page.locator("#photos li")).to_contain_text(names)
        page.get_by_text("Export", exact=True).click(), click(page, "Write a VOC folder")
        expect(page.locator("#message")).to_contain_text("Written to")
    root = ElementTree.parse(folder / f"voc/Annotations/{names[4]}.xml").getroot()
    paths = ("segmented", "object/pose", "object/truncated")
    assert [root.findtext(path) for path in paths] == ["1", "Left", "1"]
    assert round(float(root.findtext("object/bndbox/xmin"))) == 30
