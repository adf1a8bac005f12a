"""The page in a real browser, and its server, on the detector of painted squares."""

import http.client
import json
from functools import partial

import pytest
from playwright.sync_api import expect

from grounding.data.readers import JsonLines
from grounding.io import limits
from grounding.io.images import image_bytes
from tests.annotator.gestures import confirm, drag, enter, point, saved
from tests.prediction.paint import painted
from tests.support import command, own_data, read_json

pytestmark = pytest.mark.slow
HOSTILE = "<img src=x onerror=document.title='ran'> ${1+1}"


def test_quick_gestures_are_all_kept_though_the_server_is_killed(page, serving, folder, tmp_path):
    boxes = page.locator("#canvas .box")
    with serving() as address:
        page.goto(address)
        expect(page.locator("#welcome")).to_be_visible()
        contents = {f"{HOSTILE}.png": image_bytes(painted(0)[0], tmp_path / "a.png"), "notes.jpg": b"text"}
        contents["b.png"] = image_bytes(painted(1)[0], tmp_path / "a.png")
        page.set_input_files("#files", [{"name": n, "mimeType": "image/png", "buffer": b} for n, b in contents.items()])
        expect(page.locator("#message")).to_contain_text("notes.jpg")
        page.get_by_role("button", name="Close").click()
        enter(page, "New classes", f"dog, {HOSTILE}")
        expect(page.locator("#classes")).to_contain_text(HOSTILE)
        expect(page.locator("#state")).to_have_text("Not confirmed")
    for left in range(0, 120, 20):
        drag(page, left + 2, 30, left + 12, 40)
    expect(boxes).to_have_count(6)
    point(page, 7, 35), page.keyboard.press("Delete")
    drag(page, 27, 35, 27, 75)
    point(page, 47, 35), drag(page, 52, 40, 58, 60), page.keyboard.press("2")
    page.keyboard.press("Escape"), page.mouse.wheel(0, -100), page.wait_for_timeout(300)
    point(page, 67, 35), page.keyboard.press("Shift+ArrowDown"), page.keyboard.press("Delete")
    for key in ("Control+z", "Control+z", "Control+y"):
        page.keyboard.press(key)
    page.keyboard.press("Enter"), page.keyboard.press("Enter")
    expect(page.locator("#status")).to_contain_text("Not saved yet")
    later = page.context.new_page()
    page.close()
    with serving() as address:
        later.goto(address)
        dogs = [(1, left, top, 10, 10) for left, top in ((22, 70), (62, 40), (82, 30), (102, 30))]
        assert saved(later, folder, 1) == [*dogs, (2, 42, 30, 16, 30)]
        expect(later.locator("#name")).to_contain_text("onerror")
        assert later.title() == "Phrase grounding"


def test_suggestions_classes_two_tabs_and_a_double_click(page, serving, folder, tmp_path):
    boxes = page.locator("#canvas .box")
    with serving(tmp_path / "photos") as address:
        page.goto(address)
        expect(page.locator("#name")).to_have_text("0.png")
        enter(page, "New classes", "red")
        expect(boxes).to_have_count(3)
        other = page.context.new_page()
        other.goto(address)
        expect(other.locator("#canvas .box")).to_have_count(3)
        page.keyboard.down("Shift"), drag(page, 50, 50, 55, 58), page.keyboard.up("Shift")
        enter(page, "New classes", "RED, blue")
        expect(boxes).to_have_count(7)
        drag(other, 70, 70, 90, 90)
        other.get_by_role("button", name="Take theirs").click()
        expect(other.locator("#canvas .box")).to_have_count(7)
        other.close()

        page.wait_for_timeout(1000)
        page.locator("#confirm").dblclick(delay=100)
        expect(page.locator("#name")).not_to_have_text("0.png")
        assert (1, 50, 50, 5, 8) in saved(page, folder, 1)
        page.get_by_role("button", name="Edit", exact=True).first.click()
        page.get_by_label("Name", exact=True).fill("Cherry")
        page.get_by_role("button", name="Save").click()
        expect(page.locator("#classes")).to_contain_text("Cherry")
        saved(page, folder, 1)
        assert [one["name"] for one in read_json(folder / "coco.json")["categories"]] == ["Cherry", "blue"]
        with page.expect_download() as download:
            page.get_by_text("Download the model").click()
        assert download.value.path().stat().st_size > 1000
        name = page.locator("#name").text_content()
        page.reload()
        expect(page.locator("#name")).to_have_text(name)
        enter(page, "New classes", "green")
        page.get_by_role("button", name="I will check them").click()
        expect(page.locator("#photos")).to_contain_text("Not checked for green")

        page.get_by_role("button", name="Sentence").click()
        page.locator("#photos button", has_text="0.png").click()
        expect(page.locator("#state")).to_contain_text("Not checked for green")
        page.wait_for_timeout(1500)
        page.keyboard.press("Enter")
        expect(page.locator("#message")).to_contain_text("classes too")
        expect(boxes).to_have_count(10)
        expect(page.locator("#progress")).to_contain_text("0 of 3")


def test_a_sentence_is_pinned_explained_and_trained_on(page, serving, folder, tmp_path, cache, paint_model):
    rows, held = page.locator("#phrases li"), []
    with serving(tmp_path / "photos") as address:
        page.goto(address)
        expect(page.locator("#name")).to_have_text("0.png")
        page.get_by_role("button", name="Sentence").click()
        enter(page, "Caption", f"[{HOSTILE}")
        expect(page.locator("#message")).to_contain_text(HOSTILE)
        page.get_by_role("button", name="Close").click()
        page.route("**/ground", lambda route: held.append(route), times=1)
        enter(page, "Caption", f"[a red square] above [a {HOSTILE}]")
        page.get_by_label("Caption").fill("typed meanwhile")
        page.wait_for_timeout(300)
        held[0].continue_()
        expect(rows).to_have_count(2)
        expect(page.locator("#captions")).to_contain_text(HOSTILE)
        expect(page.get_by_label("Caption")).to_have_value("typed meanwhile")
        with page.expect_response("**/ground") as answer:
            page.keyboard.down("Shift"), drag(page, 10, 20, 50, 60), page.keyboard.up("Shift")
        assert answer.value.request.post_data_json["pinned"] == [0]
        expect(rows.first).to_contain_text("Unpin")
        page.get_by_role("button", name="Why this box?").click()
        expect(page.locator("#explanation p").first).to_contain_text("because you said so")
        confirm(page)
        assert (1, 10, 20, 40, 40) in saved(page, folder, 1)
        enter(page, "Caption", "[a blue square]")
        expect(rows).to_have_count(1)
        page.keyboard.down("Shift"), drag(page, 10, 20, 50, 60), page.keyboard.up("Shift")
        confirm(page), saved(page, folder, 2)
    (photo,) = JsonLines(folder).read("train")
    assert photo.phrases[0].boxes[0] == pytest.approx((10, 20, 50, 60), abs=0.3)
    start = [f"init={paint_model}", "trust=true", "test=false", f"output_dir={tmp_path}/run"]
    assert "Saved in" in command("train", *own_data(cache, "jsonl", folder, *start))


def test_the_server_answers_only_its_own_page_with_its_token_and_limits_uploads(serving, port, tmp_path):
    def status(method, path, body=None, **headers):
        connection = http.client.HTTPConnection("127.0.0.1", port)
        connection.request(method, path, body, {name.replace("_", "-"): value for name, value in headers.items()})
        return connection.getresponse().status

    adding = {"body": '{"name": "dog"}', "Content_Type": "application/json"}
    with serving(tmp_path / "photos") as address:
        address, _, token = address.partition("/?token=")
        for path in ("/", "/page.js", "/api/project", "/api/photos/1/any/full", "/api/project?token=wrong"):
            assert status("GET", path) == 403
        assert (
            status("POST", "/api/import", json.dumps({"path": str(tmp_path)}), Content_Type="application/json") == 403
        )
        status = partial(status, Authorization=f"token {token}")
        assert status("GET", "/api/photos/1/any/full") == 200
        assert status("POST", "/api/classes", Origin=address, **adding) == 200
        assert status("POST", "/api/classes", Origin="http://example.test", **adding) == 403
        assert status("POST", "/api/classes", X_Project="of an earlier server", **adding) == 412
        assert status("GET", "/api/project", Sec_Fetch_Site="cross-site") == 403
        assert status("GET", "/api/project", Host=f"example.test:{port}") == 403
        assert status("GET", "/api/files/project.sqlite") == 400
        assert status("POST", "/api/photos?name=a.jpg", Content_Length=limits.UPLOAD_BYTES + 1) == 413
