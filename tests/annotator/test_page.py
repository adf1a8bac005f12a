"""The page in a real browser, and its server, on the detector of painted squares."""

import contextlib
import http.client
import re
import shutil
import socket
import subprocess
import sys

import pytest
from playwright.sync_api import expect, sync_playwright

from grounding.data.readers import JsonLines
from grounding.io import limits
from grounding.io.images import image_bytes
from tests.prediction.paint import SIDE, painted
from tests.support import REPOSITORY, command, own_data, read_json

pytestmark = pytest.mark.slow
HOSTILE = "<img src=x onerror=document.title='ran'> ${1+1}"
expect.set_options(timeout=30_000)


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "photos").mkdir()
    for seed in range(3):
        painted(seed)[0].save(tmp_path / f"photos/{seed}.png")
    return tmp_path / "labels"


@pytest.fixture
def serving(paint_model, folder, port, monkeypatch):
    """The server is killed at the end, with no chance to tidy up."""
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{port}")

    @contextlib.contextmanager
    def serve(*more):
        flags = ["--port", port, "--folder", folder, "--checkpoint", paint_model, "--trust", *more]
        arguments = [sys.executable, "-u", "-c", "from grounding.cli.demo import main; main()", *map(str, flags)]
        with subprocess.Popen(arguments, cwd=REPOSITORY, stdout=subprocess.PIPE, text=True) as server:
            try:
                assert any(f"http://127.0.0.1:{port}" in line for line in server.stdout)
                yield f"http://127.0.0.1:{port}"
            finally:
                server.kill()

    return serve


@pytest.fixture
def page():
    if (browser := shutil.which("chromium") or shutil.which("google-chrome")) is None:
        pytest.skip("Chromium is not on PATH, so the page is not tested in a browser")
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=browser, args=["--no-proxy-server"])
        context, faults = chromium.new_context(viewport={"width": 1280, "height": 800}), []
        context.on("weberror", lambda error: faults.append(error.error))
        outside = re.compile(r"^https?://(?!127\.0\.0\.1:)")
        context.route(outside, lambda route: faults.append(route.request.url) or route.abort())
        yield context.new_page()
        assert faults == []


def point(page, x, y):
    """Move the mouse to this pixel of the photo."""
    frame = page.locator("#canvas image").bounding_box()
    page.mouse.move(frame["x"] + x * frame["width"] / SIDE, frame["y"] + y * frame["height"] / SIDE)


def drag(page, x1, y1, x2, y2):
    point(page, x1, y1), page.mouse.down(), point(page, x2, y2), page.mouse.up()


def enter(page, field, text):
    page.get_by_label(field).fill(text)
    page.get_by_label(field).press("Enter")


def saved(page, folder, done):
    """The first photo's boxes in coco.json, once the page says that this many photos are done and saved."""
    expect(page.locator("#progress")).to_contain_text(f"{done} of")
    expect(page.locator("#status")).to_have_text("All changes saved")
    coco = read_json(folder / "coco.json")
    assert len(coco["images"]) == done
    first = [one for one in coco["annotations"] if one["image_id"] == 1]
    return sorted((one["category_id"], *map(round, one["bbox"])) for one in first)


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
    drag(page, 27, 35, 27, 35), drag(page, 27, 35, 27, 75)
    drag(page, 47, 35, 47, 35), drag(page, 52, 40, 58, 60), page.keyboard.press("2")
    page.keyboard.press("Escape"), page.mouse.wheel(0, -100), page.wait_for_timeout(300)
    drag(page, 67, 35, 67, 35), page.keyboard.press("Shift+ArrowDown"), page.keyboard.press("Delete")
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
        drag(page, 50, 50, 55, 58)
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
        enter(page, "Caption", f"[a red square] above [{HOSTILE}]")
        page.get_by_label("Caption").fill("typed meanwhile")
        page.wait_for_timeout(300)
        held[0].continue_()
        expect(rows.nth(1)).to_contain_text(HOSTILE)
        expect(page.get_by_label("Caption")).to_have_value("typed meanwhile")
        with page.expect_response("**/ground") as answer:
            drag(page, 10, 20, 50, 60)
        assert answer.value.request.post_data_json["pinned"] == [0]
        expect(rows.first).to_contain_text("Unpin")
        page.get_by_role("button", name="Why this box?").click()
        expect(page.locator("#explanation p").first).to_contain_text("because you said so")
        page.locator("#confirm").click()
        assert (1, 10, 20, 40, 40) in saved(page, folder, 1)
    (photo,) = JsonLines(folder).read("train")
    assert photo.phrases[0].boxes[0] == pytest.approx((10, 20, 50, 60), abs=0.3)
    start = [f"init={paint_model}", "trust=true", "test=false", f"output_dir={tmp_path}/run"]
    assert "Saved in" in command("train", *own_data(cache, "jsonl", folder, *start))


def test_the_server_answers_only_its_own_page_and_limits_uploads(serving, port):
    def status(method, path, body=None, **headers):
        connection = http.client.HTTPConnection("127.0.0.1", port)
        connection.request(method, path, body, {name.replace("_", "-"): value for name, value in headers.items()})
        return connection.getresponse().status

    adding = {"body": '{"name": "dog"}', "Content_Type": "application/json"}
    with serving() as address:
        assert status("POST", "/api/classes", Origin=address, **adding) == 200
        assert status("POST", "/api/classes", Origin="http://example.test", **adding) == 403
        assert status("POST", "/api/classes", X_Project="of an earlier server", **adding) == 412
        assert status("GET", "/api/project", Sec_Fetch_Site="cross-site") == 403
        assert status("GET", "/api/project", Host=f"example.test:{port}") == 403
        assert status("GET", "/api/files/project.sqlite") == 400
        assert status("POST", "/api/photos?name=a.jpg", Content_Length=limits.UPLOAD_BYTES + 1) == 413
