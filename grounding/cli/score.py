"""Score a prediction file against the annotations. It needs no model and no images."""

import argparse
import json
import sys

from grounding.cli.console import console
from grounding.cli.data_flags import add_data_flags, annotations_for
from grounding.io.files import user_path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("predictions", type=user_path, help='a JSON list of {"image_id", "sentence_id", "boxes"}')
    add_data_flags(parser, required=True)
    parser.add_argument("--split", required=True, help="for example val or test")
    parser.add_argument("--json", action="store_true", help="print JSON in place of the table")
    arguments = parser.parse_args()

    with console():
        from grounding.data.readers.collecting import bad_boxes_in, bad_boxes_note
        from grounding.evaluation import tables
        from grounding.evaluation.intervals import interval, resampled_recalls, tally_of
        from grounding.evaluation.predictions import protocol_note, read_predictions
        from grounding.evaluation.recall import PROTOCOLS, boxed_phrases, score, type_counts

        photos = annotations_for(arguments)
        phrases, ranked = boxed_phrases(photos), read_predictions(arguments.predictions, photos)
        results = score(phrases, dict.fromkeys(PROTOCOLS, ranked))
        (resampled,) = resampled_recalls([[tally_of(photos, ranked)]])
        intervals = dict(zip(PROTOCOLS, map(interval, resampled), strict=True))
        if bad_boxes := bad_boxes_in(photos):
            print(bad_boxes_note(bad_boxes), file=sys.stderr)
        if note := protocol_note(arguments.predictions):
            print(note, file=sys.stderr)
        if arguments.json:
            print(json.dumps(results | {"intervals": intervals}, indent=1))
            return
        print(f"Results on {arguments.split}, in percent\n")
        print(tables.as_text(tables.by_type(results, type_counts(phrases))))
        bounds = (f"{protocol}-box {100 * low:.2f} to {100 * high:.2f}" for protocol, (low, high) in intervals.items())
        print(f"\n95% bootstrap interval of Recall@1, over images: {', '.join(bounds)}")
