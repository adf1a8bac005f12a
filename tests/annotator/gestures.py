"""What a user does in the browser."""

from playwright.sync_api import expect

from tests.prediction.paint import SIDE
from tests.support import read_json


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


def confirm(page):
    """After a look at the photo, since the page confirms nothing that has only just appeared."""
    expect(page.locator("#state")).not_to_have_class("badge working")
    page.wait_for_timeout(900)
    page.keyboard.press("Enter")


def holding(page, pattern):
    """The requests to this address, which wait until the test lets them go on."""
    held = []
    page.route(pattern, lambda route: held.append(route))
    return held


def until(page, condition):
    for _ in range(600):
        if condition():
            return
        page.wait_for_timeout(50)
    raise TimeoutError


def click(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def draw(page, *box):
    page.keyboard.down("Shift"), drag(page, *box), page.keyboard.up("Shift")
