"""Training the chunker and its linker, and the synthetic text that they learn from."""

from pathlib import Path

from grounding.data.synthetic.wordings import read_wordings

PROSE = read_wordings(Path(__file__).with_name("prose.yaml"))
