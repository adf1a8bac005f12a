"""Train the paper's variants and write its table. Run it again to go on, or in several processes to share the work."""

import argparse
import sys

from grounding.cli.console import console
from grounding.io.files import user_path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=user_path, help="the folder for the runs, and each split's table")
    parser.add_argument(
        "overrides", nargs="*", metavar="KEY=VALUE", help="as train.py takes them; the default model is paper_small"
    )
    parser.add_argument("--seeds", type=int, default=3, help="for the four models (default: 3)")
    parser.add_argument("--context-seeds", type=int, default=3, help="for each further context (default: 3)")
    arguments = parser.parse_intermixed_args()
    if min(arguments.seeds, arguments.context_seeds) < 1:
        parser.error("--seeds and --context-seeds must be at least 1")

    with console(sys.stdout):
        from benchmarks.reproducing import reproduce

        reproduce(arguments.output, arguments.overrides, arguments.seeds, arguments.context_seeds)
