"""What produced a run: the code, the libraries and the command."""

import functools
import importlib.metadata
import os
import platform
import subprocess
import sys
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from grounding import __version__
from grounding.io.files import digest

_PACKAGE = Path(__file__).resolve().parents[1]
_LIBRARIES = ("torch", "torchvision", "transformers", "pytorch-lightning", "hydra-core", "wandb", "numpy", "pillow")
# These never touch a run's numbers.
_BESIDE_THE_POINT = ("cli", "annotator")


def _git(*arguments: str) -> str | None:
    """None unless the package lies in a checkout of its own: an installed copy may be inside someone else's."""
    if not (_PACKAGE.parent / ".git").exists():
        return None
    try:
        return subprocess.run(["git", *arguments], cwd=_PACKAGE, capture_output=True, text=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        return None


def _source_digest(paths: Iterable[Path]) -> str:
    # Line endings differ between checkouts of one commit.
    return digest([digest(path.read_bytes().replace(b"\r\n", b"\n")) for path in paths])


@functools.cache
def _package() -> dict[str, Any]:
    commit, changes = _git("rev-parse", "HEAD"), _git("status", "--porcelain", "--untracked-files=no")
    sources = (path for path in _PACKAGE.rglob("*.py") if path.relative_to(_PACKAGE).parts[0] not in _BESIDE_THE_POINT)
    return {
        "version": __version__,
        "commit": commit and commit.strip(),
        "dirty": None if changes is None else bool(changes),
        "code": _source_digest(sorted(sources)),
        "libraries": {"python": platform.python_version()}
        | {one: importlib.metadata.version(one) for one in _LIBRARIES},
    }


def this_start(outside_classes: Iterable[str]) -> dict[str, Any]:
    """`code` is a digest of our source, and of the modules that define these classes, which are already imported.

    `package` is that of our source alone.
    """
    modules = (sys.modules.get(name.rpartition(".")[0]) for name in outside_classes)
    files = sorted({Path(file) for module in modules if (file := getattr(module, "__file__", None))})
    return _package() | {
        "code": digest([_package()["code"], _source_digest(files)])[:12],
        "package": _package()["code"][:12],
        "command": sys.argv,
        "time": datetime.now(UTC).isoformat(timespec="seconds"),
        "slurm_job": os.environ.get("SLURM_JOB_ID"),
    }
