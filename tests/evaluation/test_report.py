import json
import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.support import command, read_json

HOSTILE = "😀 </script><script>document.title='ran'</script> <b>a dog</b>"


@pytest.fixture(scope="module")
def page(run, tmp_path_factory):
    browser_path = shutil.which("chromium") or shutil.which("google-chrome")
    if browser_path is None:
        pytest.skip("Chromium is not on PATH, so the report is not tested in a browser")
    folder = shutil.copytree(run, tmp_path_factory.mktemp("report") / "run", ignore=shutil.ignore_patterns("wandb"))
    photos = read_json(folder / "val_outcomes.json")
    caption = photos[0]["captions"][0]
    caption["text"], start = HOSTILE, HOSTILE.index("<b>")
    caption["phrases"][0]["span"], caption["phrases"][1]["span"] = [0, 1], [start, len(HOSTILE)]
    photos[1]["claimed"] = [{"text": "a yeti", "box": [1, 2, 30, 40], "present": 0.9}]
    photos[1]["captions"][0]["phrases"][0]["present"] = 0.1
    (folder / "val_outcomes.json").write_text(json.dumps(photos))
    command("report", folder)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=browser_path).new_page()
        page.phrases = [phrase for photo in photos for caption in photo["captions"] for phrase in caption["phrases"]]
        page.address = (folder / "report.html").as_uri()
        yield page


def test_a_caption_stays_text(page):
    page.goto(page.address)
    assert page.title() == "run: val"
    assert page.locator(".card p").first.text_content() == HOSTILE
    assert page.locator(".card mark").nth(1).text_content() == "<b>a dog</b>"


def test_metrics_curves_and_pictures_are_there(page):
    page.goto(page.address)
    assert "merged R@1" in page.locator("table").first.text_content()
    assert "train/loss_total" in page.locator("#curves").text_content()
    assert page.locator(".card image").first.get_attribute("href").startswith("data:image/jpeg")
    page.click("#more")
    assert page.locator(".card").count() == 28


@pytest.mark.parametrize(
    ("name", "value", "passes"),
    [
        ("outcome", "miss", lambda phrase: phrase["merged"] != "hit"),
        ("type", "circle", lambda phrase: "circle" in phrase["types"]),
        ("kind", "neither", lambda phrase: phrase["merged"] == "neither"),
        ("changed", None, lambda phrase: phrase["emission_box"] is not None),
    ],
)
def test_filters(page, name, value, passes):
    page.goto(page.address)
    page.select_option(f"[name={name}]", value) if value else page.check(f"[name={name}]")
    assert page.text_content("#count").startswith(f"{sum(map(passes, page.phrases))} phrases")


def test_search_settings_and_the_reasons_for_a_miss(page):
    page.goto(page.address)
    assert "model.width: 16" in page.text_content("#settings") and '"commit"' in page.text_content("#settings")
    page.fill("[name=words]", "<B>A DOG")
    assert page.text_content("#count") == "2 phrases in 1 captions"
    page.fill("[name=words]", "")
    page.select_option("[name=outcome]", "miss")
    why = page.locator(".card details").first
    why.locator("summary").click()
    assert why.locator("th").all_text_contents() == ["candidate", "ε", "τ before", "τ after", "own share", "q"]
    assert max(float(row.locator("td").last.text_content()) for row in why.locator("tr").all()[1:]) >= 0.5
    why.locator("tr.decoded").hover()
    assert page.locator("rect.contender").count() == 1


def test_wrong_answers_about_presence_have_cards_and_back_keeps_the_filter(page):
    page.goto(page.address)
    page.select_option("[name=kind]", "not here")
    said = page.text_content("#gallery")
    assert page.locator(".card").count() == 2 and "Wrongly called not here" in said and "wrongly called present" in said
    page.select_option("[name=kind]", "neither")
    page.go_back()
    assert page.input_value("[name=kind]") == "not here" and page.text_content("#gallery") == said


def test_pointing_at_a_phrase_lights_its_box(page):
    page.goto(page.address)
    card = page.locator(".card").nth(1)
    card.locator("mark").nth(1).hover()
    assert [group.evaluate("g => getComputedStyle(g).opacity") for group in card.locator("g").all()] == ["0.08", "1"]
