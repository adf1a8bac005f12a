import sys

import pytest

from tests.support import script

REFUSALS = """
import os, resource, struct, sys, zipfile, zlib
from pathlib import Path
import numpy as np
from grounding import GroundingError
from grounding.text.marks import read_marks
from grounding.data.readers import Flickr30k, JsonLines, Mdetr
from grounding.io.images import read_image
from grounding.regions.imported.layouts import read_features

os.chdir(sys.argv[1])
def archive(name, member):
    with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as packed, packed.open(member, "w") as file:
        for _ in range(400):
            file.write(bytes(2**20))
archive("annotations.zip", "Sentences/1.txt")
archive("1.npz", "x.npy")
Path("val.txt").write_text("1")
for name in ("f.tsv", "val.jsonl"):
    Path(name).touch()
    os.truncate(name, 2**33)
Path("huge.pgm").write_bytes(b"P5 13000 13000 255 ")
def fail(error):
    raise error

in_use = int(Path("/proc/self/statm").read_text().split()[0]) * os.sysconf("SC_PAGE_SIZE")
resource.setrlimit(resource.RLIMIT_AS, (in_use + 300 * 2**20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
for attempt in [
    lambda: Flickr30k(Path()).read("val"),
    lambda: JsonLines(Path()).read("val"),
    lambda: list(read_features(Path("1.npz"), fail)),
    lambda: list(read_features(Path("f.tsv"), fail)),
    lambda: read_image(Path("huge.pgm")),
    lambda: read_marks("[" * 10**7),
]:
    try:
        attempt()
    except GroundingError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the address space from /proc")
def test_oversized_input_is_refused_under_a_cap_on_memory_and_time(tmp_path):
    result = script("-c", REFUSALS, tmp_path)
    assert result.stdout.count("is too large") == 6, result.stdout + result.stderr
