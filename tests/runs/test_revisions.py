"""A checkpoint meets the very hub models that it was trained on."""

import pytest

from grounding import GroundingError, Predictor
from grounding.io import hub
from grounding.io.weight_files import SHIPPED
from grounding.runs.checkpoint import SHIPPED_GROUNDER, load_checkpoint
from grounding.text.chunker_file import ChunkerFile
from tests.support import SMALL_BERT


def test_a_checkpoint_names_its_revision_and_asks_for_that_one(run, scene, monkeypatch):
    wanted = hub.revision_of(SMALL_BERT)
    assert len(wanted) == 40 and load_checkpoint(run / "checkpoints/best.ckpt").card.settings.revisions == {
        SMALL_BERT: wanted
    }
    asked, fetch = set(), hub.fetch
    monkeypatch.setattr(
        hub, "fetch", lambda *given, **options: asked.add(options["revision"]) or fetch(*given, **options)
    )
    Predictor(run / "checkpoints/best.ckpt").predict(scene, "[a circle]")
    assert asked == {wanted}


def test_a_revision_that_cannot_be_had_is_named():
    def offline(name, **_):
        raise OSError("No connection.")

    with pytest.raises(GroundingError, match="at revision abc"):
        hub.fetch("some/model", offline, revision="abc")


def test_the_shipped_files_name_theirs():
    settings = load_checkpoint(SHIPPED_GROUNDER).card.settings
    assert set(settings.revisions) == {settings.encoder.name, settings.regions.model}
    assert ChunkerFile.load(SHIPPED / "chunker.safetensors").revision == settings.revisions[settings.encoder.name]
