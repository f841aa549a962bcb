"""Items that look or read like those a user has. It learns nothing from other users."""

from typing import ClassVar

from pydantic import Field
from scipy import sparse

from pipeline.models.common.base import Choices, DirectModel
from pipeline.models.common.data import TrainingData
from pipeline.models.common.scorers import SparseWeights
from pipeline.settings import Range, Settings, Space, log_range


class ContentKNNConfig(Settings):
    neighbours: int = Field(20, ge=2)
    visual_weight: float = Field(0.5, ge=0, le=1)

    space: ClassVar[Space] = {
        "neighbours": log_range(5, 200),
        "visual_weight": Range(low=0.0, high=1.0),
    }


class ContentKNN(DirectModel):
    """Scores are R Σ_m share_m knn_k(F_m)."""

    config: ContentKNNConfig
    uses_seed = False
    uses_content = True

    @classmethod
    def choices(cls, data: TrainingData) -> Choices:
        is_mixed = "visual" in data.content.modalities and len(data.content.modalities) > 1
        weights: Choices = {"visual_weight": [0, 0.1, 0.3, 0.5, 0.7, 0.9, 1]} if is_mixed else {}
        counts = [k for k in (5, 10, 20, 40, 100) if k <= max(20, data.content.most_neighbours)]
        return {**weights, "neighbours": counts}

    def fit(self) -> SparseWeights:
        content = self.data.content
        graphs = (
            share * content.knn(modality, self.config.neighbours).to_scipy()
            for modality, share in content.shares(self.config.visual_weight).items()
        )
        return SparseWeights(sparse.csr_array(sum(graphs)))
