"""Train the phrase chunker on the Entities sentences, and score it on val. It needs no images and no boxes."""

import argparse
from pathlib import Path

from grounding.cli.console import console
from grounding.io.own_files import OwnFiles, job_name


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="the safetensors file to write")
    parser.add_argument("--root", type=Path, required=True, help="the Flickr30k Entities folder, with val.txt")
    parser.add_argument("--train-list", type=Path, help="the images whose captions train it (default: ROOT/train.txt)")
    parser.add_argument("--images", type=int, default=4000, help="how many of them; each takes 0.2 MB of memory")
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--encoder", default="google-bert/bert-base-uncased", help="a hub name or a folder")
    parser.add_argument(
        "--typed", type=float, default=0.45, help="synthetic questions, commands and lists for each caption"
    )
    parser.add_argument(
        "--bf16", action="store_true", help="encode the training text in bfloat16, where that is faster"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace a chunker that another job trained")
    arguments = parser.parse_args()
    if min(arguments.images, arguments.epochs) < 1:
        parser.error("--images and --epochs must be at least 1")

    with console():
        from grounding.data.readers.flickr30k import locate_annotations, read_sentences, read_split_list
        from grounding.data.synthetic.typed import typed_captions
        from grounding.io.devices import best_device
        from grounding.text.encoder import TextEncoder
        from grounding.training.chunking import encode_captions, fit_chunker, span_scores

        recipe = [str(value) for name, value in vars(arguments).items() if name not in ("output", "overwrite")]
        own = OwnFiles(
            arguments.output.parent, job_name("train_chunker.py", arguments.root, recipe), arguments.overwrite
        )
        own.check(arguments.output)
        source = locate_annotations(arguments.root)
        names = read_split_list(arguments.train_list or arguments.root / "train.txt")[: arguments.images]
        train, val = read_sentences(source, names), read_sentences(source, read_split_list(arguments.root / "val.txt"))
        train += typed_captions(train, round(arguments.typed * len(train)))
        encoder = TextEncoder(arguments.encoder, best_device(), arguments.bf16)
        chunker = fit_chunker(train, encode_captions(train, encoder), encoder, arguments.epochs)
        own.write(arguments.output, chunker.as_bytes())
        scores = span_scores(chunker, val, encode_captions(val, TextEncoder(arguments.encoder, best_device())))
        print(f"Exact spans of {sum(len(caption.phrases) for caption in val):,} marked phrases in val:")
        print(", ".join(f"{name} {100 * value:.2f}" for name, value in scores.items()))
