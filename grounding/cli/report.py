"""Write one self-contained HTML page of a run's metrics, curves and mistakes."""

import argparse
from pathlib import Path

from grounding.cli.console import console


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, metavar="RUN")
    parser.add_argument("--split", help="default: the first that the run scored, which after training is val")
    parser.add_argument("--images", type=Path, help="the image folder, if it is no longer where the run found it")
    parser.add_argument("--output", type=Path, help="default: RUN/report.html")
    arguments = parser.parse_args()

    with console():
        from grounding.evaluation.report import render_report
        from grounding.files import write_whole
        from grounding.pipeline import image_folder
        from grounding.run_folder import RunFolder

        run = RunFolder(arguments.run)
        output = arguments.output or run.path / "report.html"
        images = arguments.images or image_folder(run.read_settings())
        write_whole(output, render_report(run, arguments.split, images))
        print(f"Wrote {output}")
