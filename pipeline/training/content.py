"""Turn feature matrices into the content that models ask for."""

from collections.abc import Mapping
from functools import partial, reduce

import numpy as np
import torch
from torch import Tensor, nn

from pipeline.kernels.backend import own_random_state
from pipeline.messages.errors import UserError
from pipeline.models.common.content import Content
from pipeline.training.neighbours import cached_neighbours
from pipeline.training.options import ContentOptions, Fusion


def build_content(
    matrices: Mapping[str, np.ndarray], options: ContentOptions, device: torch.device
) -> Content:
    if taken := [modality for modality in matrices if hasattr(nn.ParameterDict(), modality)]:
        raise UserError(f"PyTorch keeps the name {taken[0]} for itself. Rename that modality.")
    features = {
        modality: torch.from_numpy(shuffled(x, modality) if options.shuffles(modality) else x).to(
            device
        )
        for modality, x in matrices.items()
    }
    if options.fusion != "none" and len(features) > 1:
        features = {"fused": fuse(features, options.fusion)}
    narrow = partial(principal_components, width=options.pca)
    return Content(features, None, cached_neighbours, options.trainable_features, narrow)


def shuffled(x: np.ndarray, modality: str) -> np.ndarray:
    """The same vectors on the wrong items, in an order that differs between modalities."""
    return np.random.default_rng(list(modality.encode())).permutation(x)


def principal_components(x: Tensor, width: int | None) -> Tensor:
    """Features that are no wider than `width` stay as they are."""
    if width is None or x.shape[1] <= width:
        return x
    with own_random_state(0, torch.device("cpu")):  # Training's draws must not depend on this.
        u, s, _ = torch.pca_lowrank(x.cpu(), min(width + 16, *x.shape), niter=3)
    return (u * s)[:, :width].contiguous().to(x.device)


def fuse(features: Mapping[str, Tensor], how: Fusion) -> Tensor:
    if how == "concatenate":
        return torch.cat([*features.values()], dim=1)
    if len({x.shape for x in features.values()}) > 1:
        widths = ", ".join(f"{modality} has {x.shape[1]}" for modality, x in features.items())
        raise UserError(
            f"extractor.fusion {how} needs equal widths, but {widths}. Use both towers of one "
            "model, such as clip, or concatenate."
        )
    total = reduce(torch.mul if how == "product" else torch.add, features.values())
    return total / len(features) if how == "mean" else total
