"""Compare runs and other systems: means over seeds, and each difference with a 95% paired bootstrap interval."""

import argparse
import json

from grounding.cli.console import console
from grounding.cli.data_flags import add_data_flags, annotations_for
from grounding.errors import GroundingError
from grounding.io.files import user_path
from grounding.io.own_files import job_name, write_own


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "runs", type=user_path, nargs="+", metavar="RUN", help="run folders, a sweep's folder, or prediction files"
    )
    parser.add_argument("--split", default="val")
    style = parser.add_mutually_exclusive_group()
    style.add_argument("--json", action="store_true", help="print JSON in place of Markdown")
    style.add_argument("--latex", action="store_true", help="print LaTeX in place of Markdown")
    parser.add_argument("--names", nargs="+", metavar="NAME", help="a name for each row, in order")
    parser.add_argument("--plot", type=user_path, metavar="FILE", help="draw the runs' curves into one picture")
    parser.add_argument("--metric", default="val/merged_recall@1", help="the logged value that --plot draws")
    parser.add_argument("--against", metavar="KEY", help="make --plot draw the final Recall@1 over this setting")
    parser.add_argument("--overwrite", action="store_true", help="let --plot replace the plot of other runs")
    add_data_flags(parser, required=False)
    arguments = parser.parse_args()
    if arguments.against and not arguments.plot:
        parser.error("--against needs --plot FILE")

    with console():
        from grounding.evaluation.comparison import as_tables, compare
        from grounding.evaluation.entrants import find_entrants, in_rows, read_entrants

        photos = annotations_for(arguments) if arguments.root else None
        rows, notes = in_rows(read_entrants(find_entrants(arguments.runs), arguments.split, photos))
        if arguments.names:
            if not len(set(arguments.names)) == len(arguments.names) == len(rows):
                raise GroundingError(
                    f"--names needs a different name for each of the {len(rows)} rows: {'; '.join(rows)}"
                )
            rows = dict(zip(arguments.names, rows.values(), strict=True))
        comparison = compare(rows, arguments.split, notes)
        if arguments.json:
            print(json.dumps(comparison, indent=1))
        else:
            print(as_tables(comparison, "latex" if arguments.latex else "markdown"))
        if arguments.plot:
            from grounding.evaluation.plots import plot_against, plot_curves

            if arguments.against:
                protocol = "any" if "/any_" in arguments.metric else "merged"
                content = plot_against(rows, arguments.against, protocol, arguments.split, arguments.plot)
            else:
                content = plot_curves(rows, arguments.metric, arguments.plot)
            write_own(arguments.plot, content, job_name("compare.py", arguments.runs[0]), arguments.overwrite)
