"""Lists of classes, as other tools keep them: classes.txt, data.yaml, or a COCO file."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml

from grounding.errors import GroundingError, first_line
from grounding.io import limits
from grounding.io.files import decode, read_json, read_limited

YAML = (".yaml", ".yml")
_MOST_VALUES = 100_000


def read_yaml(path: Path) -> Any:
    """Every value stays text, so that the classes `no` and `01` keep their spelling."""
    try:
        content = yaml.load(decode(read_limited(path), path), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise GroundingError(f"{path} is not valid YAML: {' '.join(str(error).split())[:200]}.") from None
    # Aliases of aliases make a few lines stand for billions of values.
    values = [content]
    for value in values:
        values += value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
        limits.check(len(values), _MOST_VALUES, "values or more, with its aliases written out", path)
    return content


def class_name(typed: object, path: Path) -> str:
    """Any run of spaces is one, since names that look alike must be one class."""
    if typed is None or not (name := " ".join(str(typed).split())):
        raise GroundingError(f"{path} has a class with no name.")
    return name


def coco_classes(content: Any, path: Path) -> dict[str, str]:
    """Each category's name by its id. Roboflow begins with one that only stands above the others."""
    try:
        categories = content["categories"]
        above = {one.get("supercategory") for one in categories}
        used = {str(one["category_id"]) for one in content.get("annotations") or ()}
        return {
            str(one["id"]): class_name(one["name"], path)
            for one in categories
            if str(one["id"]) in used or not (one.get("supercategory") == "none" and one["name"] in above - {"none"})
        }
    except (KeyError, TypeError, AttributeError) as error:
        raise GroundingError(f"{path} is not in COCO form: it lacks {first_line(error)}.") from None


def numbered_classes(path: Path) -> list[str]:
    """In the order of their numbers. Two may have one name."""
    names: Any
    if path.suffix.lower() == ".json":
        content = read_json(path)
        names = content if isinstance(content, list) else list(coco_classes(content, path).values())
    elif path.suffix.lower() in YAML:
        content = read_yaml(path)
        names = content.get("names") if isinstance(content, dict) else content
        if not names and isinstance(content, dict) and re.fullmatch(r"\d{1,5}", str(content.get("nc"))):
            # As Ultralytics names them.
            names = [f"class_{number}" for number in range(int(content["nc"]))]
        if isinstance(names, dict):
            if sorted(names) != sorted(map(str, range(len(names)))):
                raise GroundingError(f"{path}: the names must be numbered from 0, with no gap.")
            names = [names[str(number)] for number in range(len(names))]
    else:
        names = list(filter(str.strip, decode(read_limited(path), path).splitlines()))
    if not (isinstance(names, list) and names and all(isinstance(name, str) and name.strip() for name in names)):
        raise GroundingError(f"{path} lists no classes. Give one a line, a data.yaml with `names`, or a COCO file.")
    return [class_name(name, path) for name in names]


def with_prompts(names: Iterable[str], prompts: Any, source: object) -> dict[str, str]:
    """Each class once, with the words to look for it by, which are its name unless `prompts` has others."""
    classes = {name: name for name in names}
    if not isinstance(prompts, Mapping) or not all(
        isinstance(words, str) and words.strip() for words in prompts.values()
    ):
        raise GroundingError(f"{source}: prompts must give words for each class, as in RBC: red blood cell")
    if unknown := [name for name in prompts if name not in classes]:
        raise GroundingError(f"{source} has a prompt for {unknown[0]!r}, which is not one of the classes.")
    return classes | dict(prompts)


def read_classes(path: Path) -> dict[str, str]:
    """A YAML file may have `prompts` beside its `names`."""
    if not path.is_file():
        raise GroundingError(f"The list of classes {path} is not a file.")
    content = read_yaml(path) if path.suffix.lower() in YAML else None
    return with_prompts(numbered_classes(path), content.get("prompts", {}) if isinstance(content, dict) else {}, path)
