"""Items that look or read like those a user has. It learns nothing from other users."""

from typing import ClassVar

from pydantic import Field
from scipy import sparse

from pipeline.models.common.base import DirectModel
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

    def fit(self) -> SparseWeights:
        content = self.data.content
        graphs = (
            share * content.knn(modality, self.config.neighbours).to_scipy()
            for modality, share in content.shares(self.config.visual_weight).items()
        )
        return SparseWeights(sparse.csr_array(sum(graphs)))
