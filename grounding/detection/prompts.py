"""From a class's name to the text that the detector is asked."""

import itertools
import re
from collections.abc import Mapping
from typing import NamedTuple

from grounding.errors import GroundingError
from grounding.regions.protocols import Detector
from grounding.text.english import photo_of, split_negation

_SURELY_READ = 32
# Learning starts from this where a name says only what its objects are not.
ANYTHING = "a photo of an object"


class Prompt(NamedTuple):
    """What to look for, and what such an object must not have. Either may be empty."""

    wanted: str
    negated: str = ""


def prompt_for(words: str) -> Prompt:
    """The detector cannot read a negation, and would find the very thing that is negated. So that is set apart.

    >>> prompt_for("person_without_helmet"), prompt_for("NoZebra").wanted
    (Prompt(wanted='a photo of a person', negated='a photo of a helmet'), '')
    """
    words = re.sub(r"[-_\s]+", " ", words).strip()
    wanted, negated = split_negation(re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", words))
    return Prompt(wanted and photo_of(wanted), photo_of(negated)) if negated else Prompt(photo_of(words or "object"))


def check_distinct(detector: Detector, prompts: Mapping[str, str]) -> None:
    """Refuse two classes that differ only past the last word that the detector reads."""
    long = {text.lower(): name for name, text in prompts.items() if len(text) > _SURELY_READ}
    for text, following in itertools.pairwise(sorted(long)):
        first, second, longer = detector.queries([text, following, f"{text} x"])
        # A detector that no longer notices one more word has already stopped reading.
        if max((first - second).abs().max(), (first - longer).abs().max()) < 1e-5:
            raise GroundingError(
                f"The detector reads only the start of a name, so it cannot tell {long[text]!r:.100} from "
                f"{long[following]!r:.100}. Give each a short prompt."
            )
