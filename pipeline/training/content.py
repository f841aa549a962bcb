"""Turn feature matrices into the content that models ask for."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import torch
from torch import Tensor

from pipeline.errors import UserError
from pipeline.models.common.content import Content
from pipeline.training.neighbours import cached_neighbours
from pipeline.training.options import ContentOptions, Fusion


def build_content(
    matrices: Mapping[str, np.ndarray], options: ContentOptions, device: torch.device
) -> Content:
    features = {
        modality: torch.from_numpy(shuffled(x, modality) if options.shuffles(modality) else x).to(
            device
        )
        for modality, x in matrices.items()
    }
    if options.fusion != "none" and len(features) == 2:
        features = {"fused": fuse(features["visual"], features["textual"], options.fusion)}
    reduce = partial(principal_components, width=options.pca)
    return Content(features, None, cached_neighbours, options.trainable_features, reduce)


def shuffled(x: np.ndarray, modality: str) -> np.ndarray:
    """The same vectors on the wrong items, in an order that differs between modalities."""
    return np.random.default_rng(list(modality.encode())).permutation(x)


def principal_components(x: Tensor, width: int | None) -> Tensor:
    """Features that are no wider than `width` stay as they are."""
    if width is None or x.shape[1] <= width:
        return x
    with torch.random.fork_rng(devices=[]):  # Training's own draws must not depend on this.
        torch.default_generator.manual_seed(0)
        u, s, _ = torch.pca_lowrank(x.cpu(), min(width + 16, *x.shape), niter=3)
    return (u * s)[:, :width].contiguous().to(x.device)


def fuse(visual: Tensor, textual: Tensor, how: Fusion) -> Tensor:
    if how == "concatenate":
        return torch.cat([visual, textual], dim=1)
    if visual.shape != textual.shape:
        raise UserError(
            f"extractor.fusion {how} needs equal widths, but the visual features have "
            f"{visual.shape[1]} columns and the textual {textual.shape[1]}. Use both towers of one "
            "model, such as clip, or concatenate."
        )
    return (
        visual * textual if how == "product" else (visual + textual) / (2 if how == "mean" else 1)
    )
