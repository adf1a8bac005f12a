"""A typed key is used or refused."""

import pytest

from grounding import GroundingError
from grounding.runs.configuration import compose_settings
from tests.support import refusal


@pytest.mark.parametrize(
    "overrides",
    [
        "effort=fast",
        "model.chain=false model.context=m",
        "model=paper_small model.attention_layers=1",
        "model=paper_small compose.absent=4",
        "init=shipped candidates.head_words=50",
        "encoder.finetune=true encoder.bf16=true",
        "+revisions.bert=abc",
    ],
)
def test_a_key_that_would_be_ignored_is_named(overrides):
    key = overrides.split()[-1].partition("=")[0].lstrip("+")
    with pytest.raises(GroundingError, match=f"{key} would have no effect"):
        compose_settings(*overrides.split())


def test_a_key_for_other_jobs_of_a_sweep_gets_a_warning(caplog):
    compose_settings("model.chain=false", "model.context=m", in_sweep=True)
    assert "model.context has no effect" in caplog.text


def test_only_training_resumes(tmp_path):
    assert "resume is for train.py" in refusal("prepare", f"resume={tmp_path}")
