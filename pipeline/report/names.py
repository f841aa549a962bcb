"""How a reader calls models, encoders, metrics and times."""

import re
from collections.abc import Sequence

from pipeline.evaluation.choice import Option
from pipeline.settings.modalities import MAIN_COLUMNS

NO_CONTENT = "no content"
_PROPER = (
    "Auto Blend BM3 BPRMF CEASE DGCF EASE FREEDOM GRCN iALS ItemKNN LATTICE LGMRec LightGCN MGCN "
    "MMGCN NGCF PGL Random RP3beta SASRec SGL SimGCL SMORE VBPR "
    "ALIGN AltCLIP CLIP DINOv2 E5 MiniLM MMFashion SigLIP ViT Whisper nDCG HR MRR Recall Precision "
    "CLAP SigLIP2 Multilingual Granite Potion"
)
NAMES = {name.lower(): name for name in _PROPER.split()} | {
    **{
        "pop": "MostPop",
        "buy_again": "BuyAgain",
        "trending": "Trending",
        "lightgcn_m": "LightGCN-M",
        "ngcf_m": "NGCF-M",
    },
    **{"content_knn": "ContentKNN", "content_ridge": "ContentRidge", "sbert": "Sentence-BERT"},
    **{"resnet50": "ResNet-50", "resnet50_torchvision": "ResNet-50 (torchvision)"},
    **{"tfidf": "TF-IDF", "wav2vec2": "wav2vec 2.0", "onehot": "one-hot", "qwen3vl": "Qwen3-VL"},
    **{"graded_ndcg": "Graded nDCG", "coverage": "Coverage", "gini": "Gini"},
    **{"long_tail": "Long tail"},
}
_CONTENT = {"visual": "pictures", "textual": "text", "audio": "sound"}


def proper(text: str) -> str:
    """With each built-in name spelled as in papers."""
    return re.sub(r"\w+", lambda word: NAMES.get(word[0], word[0]), text)


def content_name(modality: str) -> str:
    return _CONTENT.get(modality, modality)


def features(option: Option) -> str:
    """For a table. The usual pair needs no modalities' names."""
    used = option.extractors
    if list(used) == list(MAIN_COLUMNS):
        names = list(used.values())
    else:
        names = [f"{modality} {extractor}" for modality, extractor in used.items()]
    text = " + ".join(names) or NO_CONTENT
    return f"{text}, {option.variant}" if option.variant else text


def full_name(option: Option) -> str:
    """For a sentence."""
    used = listed([f"{content_name(m)} ({name})" for m, name in option.extractors.items()])
    text = f"{option.model} with {used}" if used else f"{option.model} without an encoder"
    return f"{text}, under {option.variant}" if option.variant else text


def listed(parts: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def duration(seconds: float) -> str:
    if seconds < 90:
        return "<1 s" if seconds < 1 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
