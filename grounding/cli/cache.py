"""Show what the cache holds, and remove the parts that you name. All of it can be made again from its sources."""

import argparse
import os
import shutil
from datetime import datetime
from pathlib import Path

from tabulate import tabulate

from grounding.cli.console import console
from grounding.errors import GroundingError
from grounding.io.files import read_derived, user_path
from grounding.runs.settings import default_cache

_CONTENT = {
    "regions": "an extractor's or an importer's regions",
    "text": "encoded captions",
    "candidates": "each phrase's candidates",
    "scenes": "generated scenes",
    "annotations": "listings of splits, and fingerprints of photos",
}


def _parts(cache: Path) -> dict[str, Path]:
    """Only what this program wrote, so that a wrong folder loses nothing."""
    folders = [folder for kind in _CONTENT for folder in sorted(cache.glob(f"{kind}/*" + "[0-9a-f]" * 32))]
    folders += [cache / "annotations"] * any(cache.glob("annotations/*-" + "[0-9a-f]" * 32 + ".json"))
    return {folder.relative_to(cache).as_posix(): folder for folder in folders if folder.is_dir()}


def _row(name: str, folder: Path) -> list[object]:
    files = [os.lstat(Path(parent, file)) for parent, _, names in os.walk(folder) for file in names]
    written = datetime.fromtimestamp(max((file.st_mtime for file in files), default=folder.stat().st_mtime))
    settings = read_derived(folder / "store.json").get("settings", {})
    content = (
        ", ".join(f"{key}={value}" for key, value in settings.items() if value) or _CONTENT[name.partition("/")[0]]
    )
    return [name, len(files), sum(file.st_size for file in files) / 1e9, f"{written:%Y-%m-%d}", content]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache-dir", type=user_path, default=default_cache(), help="default: %(default)s")
    parser.add_argument(
        "--remove", nargs="+", default=[], metavar="PART", help="as listed, or a whole kind such as text"
    )
    arguments = parser.parse_args()

    with console():
        parts = _parts(arguments.cache_dir)
        picked = {
            typed: [name for name in parts if typed.replace("\\", "/").rstrip("/") in (name, name.partition("/")[0])]
            for typed in arguments.remove
        }
        for typed in (typed for typed, names in picked.items() if not names):
            raise GroundingError(
                f"{arguments.cache_dir} has no part {typed}, so nothing was removed. Name it as listed."
            )
        for name in dict.fromkeys(name for names in picked.values() for name in names):
            shutil.rmtree(parts.pop(name))
            print(f"Removed {name}")
        rows = [_row(name, folder) for name, folder in parts.items()]
        print(f"{arguments.cache_dir}: {sum(float(str(row[2])) for row in rows):.2f} GB")
        if rows:
            print(tabulate(rows, ["part", "files", "GB", "last written", "content"], floatfmt=".2f"))
