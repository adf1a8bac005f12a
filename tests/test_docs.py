"""The Python examples of the docs run, each page's in one namespace, in a folder that holds photo.jpg."""

import re
import shutil

import pytest

from tests.support import REPOSITORY

PAGES = [*sorted(REPOSITORY.glob("*.md")), REPOSITORY / "data/README.md", *sorted(REPOSITORY.glob("docs/*.md"))]


def examples(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_examples_run(page, scenes, tmp_path, monkeypatch):
    shutil.copy(scenes / "flickr30k-images/val-0.jpg", tmp_path / "photo.jpg")
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for example in examples(page):
        exec(example, namespace)


def test_links_lead_somewhere():
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name} links to {file}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8").lower(), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]
                assert anchor in anchors, f"{page.name} links to {file}#{anchor}"


def test_the_parts_shown_are_those_that_the_tests_run():
    shown = re.findall(r"```py\n(.*?)```", (REPOSITORY / "docs/extending.md").read_text(encoding="utf-8"), re.DOTALL)
    sources = [path.read_text(encoding="utf-8") for path in (REPOSITORY / "examples/my_ideas").glob("*.py")]
    assert len(shown) == 7 and all(any(code in source for source in sources) for code in shown)
