"""The page, in a real browser, on the tiny model of the scenes."""

import contextlib
import re
import shutil
import socket
import subprocess
import sys

import pytest
from playwright.sync_api import expect, sync_playwright
from pycocotools.coco import COCO

from grounding import GroundingError
from grounding.data.readers import JsonLines
from grounding.demo.workspace import Workspace, opened
from tests.support import REPOSITORY, command, own_data, read_json

HOSTILE = "<img src=x onerror=document.title='ran'> ${1+1} {{x}}"
CAPTION = f"[a red circle] above [{HOSTILE}]"
expect.set_options(timeout=60_000)


@contextlib.contextmanager
def serving(run, folder):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    arguments = ["scripts/demo.py", "--port", port, "--folder", folder, "--checkpoint", run / "checkpoints/best.ckpt"]
    with subprocess.Popen(
        [sys.executable, "-u", *map(str, arguments)], cwd=REPOSITORY, stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            assert f"http://127.0.0.1:{port}" in server.stdout.readline()
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()


@pytest.fixture
def page():
    if (browser := shutil.which("chromium") or shutil.which("google-chrome")) is None:
        pytest.skip("Chromium is not on PATH, so the page is not tested in a browser")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=browser).new_page(viewport={"width": 1280, "height": 1000})
        page.outside = []
        page.route(
            re.compile(r"^https?://(?!127\.0\.0\.1:)"),
            lambda route: page.outside.append(route.request.url) or route.abort(),
        )
        yield page


def mark(page, *corners):
    """Click two corners, given as fractions of the photo."""
    for (x, y), message in zip(corners, ("opposite corner", re.compile(r"^\s*$")), strict=True):
        size = page.locator("#photo img").bounding_box()
        page.locator("#photo img").click(position={"x": x * size["width"], "y": y * size["height"]})
        expect(page.locator("#message")).to_contain_text(message)


def test_from_photos_to_corrected_labels_that_survive_a_restart_and_train(page, run, cache, scenes, tmp_path):
    folder, rows = tmp_path / "labels", page.locator("#phrases label")
    uploads = [
        {"name": name, "mimeType": "image/jpeg", "buffer": (scenes / f"flickr30k-images/val-{number}.jpg").read_bytes()}
        for number, name in enumerate(["a & 'b'.jpg", "c.jpg"])
    ]

    def question():
        return read_json(folder / "answers.json")["questions"]["a & 'b'.jpg"][-1]

    with serving(run, folder) as address:
        page.goto(address)
        page.get_by_role("button", name="Find").click()
        expect(page.locator("#message")).to_contain_text("Add or choose a photo first")
        page.set_input_files(
            "#upload input[type=file]", [*uploads, {"name": "notes.jpg", "mimeType": "image/jpeg", "buffer": b"text"}]
        )
        expect(page.locator("#message")).to_contain_text("Cannot read the image notes.jpg")
        page.locator("#caption input, #caption textarea").fill("[" + HOSTILE)
        page.get_by_role("button", name="Find").click()
        expect(page.locator("#message")).to_contain_text(HOSTILE)
        page.locator("#caption input, #caption textarea").fill(CAPTION)
        page.get_by_role("button", name="Find").click()
        expect(rows.nth(1)).to_contain_text(HOSTILE)
        free = question()["phrases"]

        page.locator("#choices img").nth(2).click()
        expect(rows.first).to_contain_text("your correction")
        pinned = question()["phrases"]
        assert (
            pinned[0]["box"] == free[0]["alternatives"][1]["box"] and pinned[1]["probability"] != free[1]["probability"]
        )
        page.get_by_role("button", name="Undo").click()
        expect(rows.first).not_to_contain_text("your correction")
        assert question()["phrases"] == free

        mark(page, (0.75, 0.5), (0.25, 0.1))
        expect(rows.first).to_contain_text("1 box, your correction")
        page.get_by_label("Add my box").check()
        mark(page, (0.1, 0.6), (0.3, 0.9))
        expect(rows.first).to_contain_text("2 boxes")
        page.get_by_text("Why these boxes?").click()
        expect(page.locator("#explanation img")).to_be_visible()
        rows.nth(1).click()
        expect(page.locator("#choices")).not_to_contain_text("100%")
        page.get_by_role("button", name="Not here").click()
        expect(rows.nth(1)).to_contain_text("not here, your correction")
        page.get_by_role("button", name="Save and go on").click()
        expect(page.locator("#message")).to_contain_text("Saved a & 'b'.jpg")
        expect(page.locator("#files")).to_contain_text("coco")
        page.reload()
        expect(rows.first).to_contain_text("2 boxes")
        assert page.title() == "Phrase grounding"
        with pytest.raises(GroundingError, match="Another process"), opened(folder):
            pass
    with serving(run, folder) as address:
        page.goto(address)
        expect(rows.first).to_contain_text("2 boxes")
        expect(page.locator("#photos")).to_contain_text("✓ a & 'b'.jpg")
        typed = page.locator("#caption input, #caption textarea")
        typed.fill("[a square]")
        page.get_by_role("button", name="Find").click()
        expect(rows).to_have_count(1)
        page.locator("#earlier label").click()
        expect(rows.first).to_contain_text("2 boxes")
        expect(typed).to_have_value(CAPTION)
        expect(page.locator(".toast-body")).to_have_count(0)
    assert page.outside == []

    marked, _ = COCO(folder / "coco.json").anns.values()
    assert marked["bbox"] == pytest.approx([40, 16, 80, 64], abs=1)
    (photo,) = JsonLines(folder).read("train")
    assert [(len(phrase.boxes), phrase.absent) for phrase in photo.phrases] == [(2, False), (0, True)]
    start = [f"init={run}/checkpoints/best.ckpt", "test=false", "protocol=any", f"output_dir={tmp_path}/run"]
    assert "presence AUROC" in command("train", *own_data(cache, "jsonl", folder, *start))


def test_a_folder_of_other_labels_or_of_a_newer_page_is_left_alone(tmp_path):
    (tmp_path / "train.jsonl").write_text("mine")
    with pytest.raises(GroundingError, match="not written by this page"):
        Workspace(tmp_path)
    (tmp_path / "answers.json").write_text('{"format_version": 99}')
    with pytest.raises(GroundingError, match="Upgrade"):
        Workspace(tmp_path)
