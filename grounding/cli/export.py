"""Turn a checkpoint into a small safetensors file for sharing, with no optimiser state and no local paths."""

import argparse
from pathlib import Path

from grounding.cli.console import console


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("output", type=Path, help="a name that ends in .safetensors")
    parser.add_argument("--overwrite", action="store_true", help="replace the export of another checkpoint")
    arguments = parser.parse_args()
    if arguments.output.suffix != ".safetensors":
        parser.error("the output's name must end in .safetensors")

    with console():
        from grounding.io.own_files import job_name, write_own
        from grounding.runs.checkpoint import exported, load_checkpoint

        # Nothing is built here, so there is nothing to trust.
        content = exported(load_checkpoint(arguments.checkpoint, trust=True), arguments.output)
        write_own(arguments.output, content, job_name("export.py", arguments.checkpoint), arguments.overwrite)
        print(f"Wrote {arguments.output}")
