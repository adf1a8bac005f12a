"""Turn a checkpoint into a small safetensors file for sharing, with no optimiser state and no local paths."""

import argparse
from pathlib import Path

from grounding.cli.console import console


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("output", type=Path, help="a name that ends in .safetensors")
    arguments = parser.parse_args()
    if arguments.output.suffix != ".safetensors":
        parser.error("the output's name must end in .safetensors")

    with console():
        from grounding.runs.checkpoint import export_weights, load_checkpoint

        # Nothing is built here, so there is nothing to trust.
        export_weights(load_checkpoint(arguments.checkpoint, trust=True), arguments.output)
        print(f"Wrote {arguments.output}")
