"""Serve a page on this machine where you ground your photos, correct the boxes, and save them as labels."""

import argparse
import importlib.util
import os
import sys

from grounding.cli.console import console
from grounding.cli.model_flags import add_model_flags, predictor_for
from grounding.errors import GroundingError
from grounding.io.files import user_path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=7860)
    parser.add_argument(
        "--folder", type=user_path, default="labels", help="where photos and answers are kept (default: labels)"
    )
    add_model_flags(parser)
    arguments = parser.parse_args()
    if not 0 < arguments.port < 65536:
        parser.error("--port must be from 1 to 65535")

    with console(sys.stdout):
        if importlib.util.find_spec("gradio") is None:
            raise GroundingError('The page needs an extra: pip install ".[demo]"')
        # Gradio reads this when it is imported.
        os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"
        from grounding.demo.page import serve
        from grounding.demo.workspace import opened

        with opened(arguments.folder) as workspace:
            serve(workspace, predictor_for(arguments), arguments.port)
