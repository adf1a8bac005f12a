"""Score a prediction file against the annotations. It needs no model and no images."""

import argparse
import json
from pathlib import Path

from grounding.cli.console import console


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("predictions", type=Path, help='a JSON list of {"image_id", "sentence_id", "boxes"}')
    parser.add_argument("--root", type=Path, required=True, help="the data folder")
    parser.add_argument("--splits", type=Path, help="the folder of split files (default: the data folder)")
    parser.add_argument("--split", required=True, help="for example val or test")
    parser.add_argument("--json", action="store_true", help="print JSON in place of the table")
    arguments = parser.parse_args()

    with console():
        from grounding.data.splits import Corpus, format_of
        from grounding.evaluation import tables
        from grounding.evaluation.predictions import read_predictions
        from grounding.evaluation.recall import boxed_phrases, score, type_counts

        format = format_of(arguments.splits or arguments.root, arguments.split)
        photos = Corpus.at(format, arguments.root, splits=arguments.splits).read(arguments.split, sizes=False)
        phrases = boxed_phrases(photos)
        results = score(phrases, read_predictions(arguments.predictions, photos))
        if arguments.json:
            print(json.dumps(results, indent=1))
        else:
            print(f"Results on {arguments.split}, in percent\n")
            print(tables.as_text(tables.by_type(results, type_counts(phrases))))
