"""Helpers that several test files share."""

import base64
import contextlib
import importlib
import io
import json
import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

REPOSITORY = Path(__file__).resolve().parents[1]
SMALL_BERT = "google/bert_uncased_L-2_H-128_A-2"
TINY = [
    "data.scenes.train=32",
    "data.scenes.val=7",
    "data.scenes.test=5",
    "data.batch_size=8",
    "model.width=16",
    "trainer.max_epochs=1",
    "trainer.accelerator=cpu",
    "logger.mode=disabled",
]


def command(name, *arguments):
    """Run a command in this process, which saves its imports, and give its standard output."""
    output = io.StringIO()
    with mock.patch.object(sys, "argv", [name, *map(str, arguments)]), contextlib.redirect_stdout(output):
        package = {"train_chunker": "recipes", "calibrate": "recipes", "reproduce": "benchmarks"}.get(
            name, "grounding.cli"
        )
        importlib.import_module(f"{package}.{name}").main()
    return output.getvalue()


def refusal(name, *arguments):
    """The message with which a command exits."""
    with pytest.raises(SystemExit) as stopped:
        command(name, *arguments)
    message = str(stopped.value.code)
    assert message.startswith("Error: ")
    assert "Traceback" not in message
    return message


def script(*arguments, **environment):
    """Run Python in a process of its own, as a user would."""
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=REPOSITORY,
        env={**os.environ, "OMP_NUM_THREADS": "1", **environment},
        capture_output=True,
        text=True,
        timeout=400,
    )


def read_json(path):
    return json.loads(Path(path).read_text())


def own_data(cache, data, root, *more):
    """Overrides for a tiny run on scenes that were written in another format."""
    tiny = [override for override in TINY if not override.startswith("data.scenes")]
    return [f"data={data}", f"data.root={root}", f"encoder.name={SMALL_BERT}", f"cache_dir={cache}", *tiny, *more]


def tsv_row(name, width, height, boxes, features, columns=6):
    cells = [base64.b64encode(np.asarray(array, "<f4").tobytes()).decode() for array in (boxes, features)]
    if columns == 6:
        return "\t".join(map(str, [name, width, height, len(boxes), *cells]))
    return "\t".join(map(str, [name, height, width, *["AAAA"] * 4, len(boxes), *cells, *["AAAA"] * (columns - 10)]))


def scene_features(scenes):
    """The scenes' regions as another program would hold them: (id, width, height, pixel boxes, features)."""
    from grounding.io.images import read_image
    from grounding.regions.shapes import ShapeExtractor

    for path in sorted((scenes / "flickr30k-images").glob("*.jpg")):
        image = read_image(path)
        regions = ShapeExtractor().extract([image])[0]
        yield path.stem, *image.size, regions.boxes.numpy() * (image.size * 2), regions.features.float().numpy()


def write_entities(root, sentences, objects, name="1", size=(100, 100)):
    """One annotated image, as the val split. `objects` are (chain names, box or None)."""
    body = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"
    for chains, box in objects:
        corners = "".join(
            f"<{tag}>{x}</{tag}>" for tag, x in zip(("xmin", "ymin", "xmax", "ymax"), box or (), strict=False)
        )
        names = "".join(f"<name>{chain}</name>" for chain in chains)
        body += f"<object>{names}{f'<bndbox>{corners}</bndbox>' if box else '<nobndbox>1</nobndbox>'}</object>"
    for file, content in {
        f"Sentences/{name}.txt": sentences,
        f"Annotations/{name}.xml": f"<annotation>{body}</annotation>",
        "val.txt": f"{name}\n",
    }.items():
        (root / file).parent.mkdir(parents=True, exist_ok=True)
        (root / file).write_bytes(content.encode())
    return root


def passage_of(text, find, parts=True):
    """As the shipped model reads a caption."""
    from grounding.text.passages import PassageReader
    from grounding.text.reading import read_typed

    return PassageReader(find, parts, tree=True, entities=True).read([read_typed(text, find)])[0]


def things_in(text, find):
    caption, asked, _ = passage_of(text, find, parts=False)
    return [" ".join(caption.words_of(caption.phrases[row]).split()) for row in asked]
