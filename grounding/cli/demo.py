"""Serve a page on this machine where you label your photos, and the model learns from each one."""

import argparse
import importlib.util
import logging
import sys

from grounding.cli.console import console
from grounding.cli.model_flags import add_model_flags, predictor_for
from grounding.errors import GroundingError
from grounding.io.files import user_path

log = logging.getLogger(__name__)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "photos", nargs="?", type=user_path, help="a folder of photos, or a COCO, YOLO or VOC set, to import"
    )
    parser.add_argument("--port", type=int, default=7860)
    parser.add_argument(
        "--folder", type=user_path, default="labels", help="where the project is kept (default: labels)"
    )
    add_model_flags(parser)
    arguments = parser.parse_args()
    if not 0 < arguments.port < 65536:
        parser.error("--port must be from 1 to 65535")

    with console(sys.stdout):
        if not all(map(importlib.util.find_spec, ("fastapi", "uvicorn"))):
            raise GroundingError('The page needs an extra: pip install ".[demo]"')
        from grounding.annotator.assistant import MODEL, Assistant
        from grounding.annotator.server import listening, serve
        from grounding.annotator.workspace import Workspace, opened

        if arguments.checkpoint and user_path(arguments.checkpoint).resolve() == (arguments.folder / MODEL).resolve():
            raise GroundingError("That is this project's own model, which it learns again. Leave --checkpoint out.")
        with listening(arguments.port) as listener, opened(arguments.folder) as project:
            predictor = predictor_for(arguments, cache_dir=arguments.folder / ".cache")
            workspace = Workspace(project, Assistant(project, predictor, arguments.effort))
            if arguments.photos:
                log.info("%s", workspace.bring_in(arguments.photos))
            serve(workspace, listener)
