"""Compare runs: mean and spread over seeds, and each difference with a 95% paired bootstrap interval over images."""

import argparse
import json
from pathlib import Path

from grounding.cli.console import console


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path, nargs="+", metavar="RUN", help="run folders, or a sweep's folder")
    parser.add_argument("--split", default="val")
    style = parser.add_mutually_exclusive_group()
    style.add_argument("--json", action="store_true", help="print JSON in place of Markdown")
    style.add_argument("--latex", action="store_true", help="print LaTeX in place of Markdown")
    arguments = parser.parse_args()

    with console():
        from grounding.evaluation.comparison import as_tables, compare, find_runs

        comparison = compare(find_runs(arguments.runs), arguments.split)
        if arguments.json:
            print(json.dumps(comparison, indent=1))
        else:
            print(as_tables(comparison, "latex" if arguments.latex else "markdown"))
