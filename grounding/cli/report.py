"""Write one self-contained HTML page of a run's metrics, curves and mistakes."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from grounding.cli.console import console
from grounding.errors import GroundingError

if TYPE_CHECKING:
    from grounding.runs.folder import RunFolder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, metavar="RUN")
    parser.add_argument("--split", help="default: the first that the run scored, which after training is val")
    parser.add_argument("--images", type=Path, help="the image folder, if it is no longer where the run found it")
    parser.add_argument("--output", type=Path, help="default: RUN/report.html")
    parser.add_argument("--trust", action="store_true", help="let the run import its data reader, to find the images")
    parser.add_argument("--overwrite", action="store_true", help="let --output replace the report of another run")
    arguments = parser.parse_args()

    with console():
        from grounding.evaluation.report import render_report
        from grounding.io.own_files import OwnFiles, job_name
        from grounding.runs.folder import RunFolder

        run = RunFolder(arguments.run)
        output = arguments.output or run.report
        own = OwnFiles(output.parent, job_name("report.py", run.path), arguments.overwrite)
        if output == run.report and run.has_report():
            # It is this run's, wherever the folder has moved and whichever release wrote it.
            own.adopt(output)
        own.check(output)
        own.write(output, render_report(run, arguments.split, arguments.images or _image_folder(run, arguments.trust)))
        print(f"Wrote {output}")


def _image_folder(run: "RunFolder", trust: bool) -> Path:
    """Where the run found its images, whether or not they are still there."""
    from grounding.runs.parts import build_reader
    from grounding.runs.trust import admitted

    settings = admitted(run.read_settings(), trust, f"The run {run.path}", ["data"])
    try:
        return Path(build_reader(settings).images)
    except GroundingError:
        return Path(settings.data.images or settings.data.root or ".")
