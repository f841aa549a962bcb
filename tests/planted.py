"""Small datasets whose right answers are known."""

import numpy as np
import torch
from scipy import sparse

from pipeline.models import MODELS as REGISTRY
from pipeline.models import model_class
from pipeline.models.common.base import TrainedModel
from pipeline.models.common.content import Content
from pipeline.models.common.data import TrainingData

BOTH = ("visual", "textual")
FIVE = (*BOTH, "audio", "attributes", "back")
MODELS = list(REGISTRY.entries())
TRAINED = [name for name in MODELS if issubclass(model_class(name), TrainedModel)]
WITH_CONTENT = [name for name in MODELS if model_class(name).uses_content]
GROUPS = 8


def features(items, modalities, noise, device="cpu"):
    """Item i lies near the centre of group i % GROUPS."""
    random, tables = torch.Generator().manual_seed(1), {}
    for modality, width in zip(FIVE, (40, 24, 16, 12, 20), strict=True):
        centres = torch.randn(GROUPS, width, generator=random)[torch.arange(items) % GROUPS]
        tables[modality] = centres + noise * torch.randn(items, width, generator=random)
    return {modality: tables[modality].to(device) for modality in modalities}


def as_data(dense, modalities=BOTH, noise=0.3, trainable=False, device="cpu"):
    content = Content(features(dense.shape[1], modalities, noise, device), trainable=trainable)
    return TrainingData(sparse.csr_array(dense.astype(np.float32)), content, torch.device(device))


def scattered(**options):
    """No structure. The last user and the last item have no rows."""
    dense = np.random.default_rng(0).random((70, 53)) < 0.15
    dense[-1], dense[:, -1] = False, False
    return as_data(dense, noise=1.5, **options)


def groups(users=192, items=96):
    """Each user has all of their group's items but one, which is the answer."""
    dense = np.arange(users)[:, None] % GROUPS == np.arange(items) % GROUPS
    answers = np.arange(users) % items
    dense[np.arange(users), answers] = False
    return dense, answers


def newcomers(bought, users=192, items=96):
    """One new item per group. It has no row, or one from a user who has bought nothing else."""
    dense = np.zeros((users + GROUPS, items + GROUPS), bool)
    dense[:users, :items] = groups(users, items)[0]
    dense[users:, items:] = bought * np.eye(GROUPS)
    return dense, items + np.arange(users) % GROUPS


def held_out(answers, shape):
    return sparse.csr_array((np.ones(len(answers)), (np.arange(len(answers)), answers)), shape)
