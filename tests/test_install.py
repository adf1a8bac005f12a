import re
import tomllib

from tests.support import REPOSITORY

PROJECT = tomllib.loads((REPOSITORY / "pyproject.toml").read_text(encoding="utf-8"))


def test_each_lower_bound_is_the_version_that_ci_tests():
    def versions(lines):
        found = (re.match(r"([\w-]+)[>=]=([\d.]+)", line) for line in lines)
        return {one[1].lower().replace("_", "-"): re.sub(r"(\.0)+$", "", one[2]) for one in found if one}

    tested = (REPOSITORY / "constraints-oldest.txt").read_text().splitlines()
    assert versions(PROJECT["project"]["dependencies"]) == versions(tested)


def test_every_package_reaches_the_wheel():
    folders = (path.parent.relative_to(REPOSITORY) for path in (REPOSITORY / "grounding").rglob("__init__.py"))
    assert {".".join(folder.parts) for folder in folders} | {"grounding.configs"} == set(
        PROJECT["tool"]["setuptools"]["packages"]
    )
