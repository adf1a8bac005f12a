"""Train the phrase chunker on the Entities sentences, and score it on val. It needs no images."""

import argparse
from pathlib import Path

from grounding.cli.console import console
from grounding.io.own_files import OwnFiles, job_name

_NOT_OF_THE_RECIPE = ("output", "overwrite", "cache_dir", "device")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="the safetensors file to write")
    parser.add_argument("--root", type=Path, required=True, help="the Flickr30k Entities folder, with val.txt")
    parser.add_argument("--train-list", type=Path, help="the images whose captions train it (default: ROOT/train.txt)")
    parser.add_argument("--val-list", type=Path, help="the images whose captions score it (default: ROOT/val.txt)")
    parser.add_argument("--linker", action="store_true", help="train a linker too, which needs the boxes")
    parser.add_argument("--cache-dir", type=Path, help="for the encoded captions (default: the user's cache folder)")
    parser.add_argument("--images", type=int, default=4000, help="how many of them; each takes 0.2 MB of memory")
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--encoder", default="google-bert/bert-base-uncased", help="a hub name or a folder")
    parser.add_argument(
        "--typed", type=float, default=0.35, help="synthetic questions, commands and lists for each caption"
    )
    parser.add_argument("--bf16", action="store_true", help="encode the text in bfloat16, where that is faster")
    parser.add_argument("--device", help="for the encoder (default: CUDA if there is one)")
    parser.add_argument("--overwrite", action="store_true", help="replace a chunker that another job trained")
    arguments = parser.parse_args()
    if min(arguments.images, arguments.epochs) < 1:
        parser.error("--images and --epochs must be at least 1")

    with console():
        from grounding.data.readers.flickr30k import locate_annotations, read_photos, read_sentences, read_split_list
        from grounding.io.devices import best_device
        from grounding.runs.settings import default_cache
        from grounding.text.encoder import TextEncoder
        from recipes.chunker.training import Recipe, train_chunker

        recipe = [str(value) for name, value in vars(arguments).items() if name not in _NOT_OF_THE_RECIPE]
        own = OwnFiles(
            arguments.output.parent, job_name("train_chunker.py", arguments.root, recipe), arguments.overwrite
        )
        own.check(arguments.output)
        source, read = locate_annotations(arguments.root), read_photos if arguments.linker else read_sentences
        file, scores = train_chunker(
            read(source, read_split_list(arguments.train_list or arguments.root / "train.txt")[: arguments.images]),
            read(source, read_split_list(arguments.val_list or arguments.root / "val.txt")),
            TextEncoder(arguments.encoder, arguments.device or best_device(), arguments.bf16),
            arguments.cache_dir or default_cache(),
            Recipe(arguments.epochs, arguments.typed, arguments.linker),
        )
        own.write(arguments.output, file.as_bytes())
        print("On val, in percent. The first three are of the exact spans of all marked phrases.")
        print("\n".join(f"{name} {100 * value:.2f}" for name, value in scores.items()))
