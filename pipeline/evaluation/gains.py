"""What an extractor adds, from options that differ in that modality alone."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from more_itertools import map_reduce

from pipeline.evaluation.choice import Option
from pipeline.evaluation.significance import Estimate, Scores, difference

NO_ENCODER = "no encoder"


class Match(NamedTuple):
    modality: str
    control: str
    """What stands in the extractor's place."""
    without: Option
    real: Option

    @property
    def key(self) -> tuple[str, str, str, str]:
        real = self.real
        model = f"{real.model}, {real.variant}" if real.variant else real.model
        return self.modality, real.extractors[self.modality], model, self.control


class Gain(NamedTuple):
    modality: str
    extractor: str
    model: str
    control: str
    estimate: Estimate


def is_control(extractor: str) -> bool:
    return extractor == "noise" or extractor.startswith("shuffled ")


def matches(options: Sequence[Option]) -> Iterator[Match]:
    able = [x for x in options if not x.is_blind]
    by_setup = {(x.model, x.variant, frozenset(x.extractors.items())): x for x in able}
    for real in able:
        for modality, extractor in real.extractors.items():
            if is_control(extractor):
                continue
            others = frozenset(real.extractors.items()) - {(modality, extractor)}
            setups = {x: others | {(modality, x)} for x in ("noise", f"shuffled {extractor}")}
            setups[NO_ENCODER] = others
            for control, setup in setups.items():
                if without := by_setup.get((real.model, real.variant, setup)):
                    yield Match(modality, control, without, real)


def gains(options: Sequence[Option]) -> list[Gain]:
    """On test, averaged over the other modalities' extractors."""
    found = []
    for key, own in sorted(map_reduce(matches(options), lambda match: match.key).items()):
        without = Scores.average([x.without.test for x in own])
        estimate = difference(without, Scores.average([x.real.test for x in own]))
        found.append(Gain._make([*key, estimate]))
    return found
