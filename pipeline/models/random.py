"""Random lists: the floor under every other result."""

from pipeline.kernels.noise import next_seed
from pipeline.models.common.base import DirectModel
from pipeline.models.common.scorers import RandomScores


class Random(DirectModel):
    effort = 0

    def fit(self) -> RandomScores:
        return RandomScores(next_seed())
