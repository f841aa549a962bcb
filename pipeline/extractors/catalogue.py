"""The record that describes a pretrained network, and the ones that are built in."""

import re
from typing import Any, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from pipeline.settings import Settings
from pipeline.settings.modalities import MODALITY_OF_KIND, Kind

Precision = Literal["float32", "bfloat16", "float16", "int8"]

# Choices for any modality that run no encoder.
WITHOUT_ENCODER = ("precomputed", "noise", "none")


class ExtractorSpec(Settings):
    library: Literal[
        "transformers", "sentence-transformers", "timm", "torchvision", "open_clip", "endpoint"
    ]
    """Required: transformers, sentence-transformers, timm, torchvision, open_clip or endpoint."""
    checkpoint: str = Field(min_length=1)
    """Required: a Hugging Face name, a folder, torchvision's weights or an endpoint's model."""
    modalities: list[Literal["visual", "textual", "audio", "joint"]] = Field(
        ["textual"], min_length=1
    )
    """By default [textual]. It also serves declared modalities of the same kinds."""
    address: str | None = None
    """For an endpoint: what stands before /embeddings, as in http://localhost:11434/v1."""
    revision: str | None = None
    """A branch, tag or commit on the hub."""
    architecture: str | None = None
    """For torchvision: the model's name."""
    layer: str | None = None
    """The module whose output is read, in place of the model's own embedding."""
    pooling: Literal["cls", "mean", "max"] | None = None
    """cls, mean or max over tokens or positions. Without `layer`, those of the last layer."""
    normalize: bool = False
    """Scales vectors to unit length."""
    preprocessing: Literal["weights", "stretch"] = "weights"
    """For torchvision: the weights' own recipe, or the paper's resize to a square."""
    picture_size: int | None = Field(None, ge=32)
    """Shrinks the network's input to this many pixels a side."""
    max_tokens: int | None = Field(None, ge=3)
    """Longer texts are cut."""
    prefix: str = ""
    """It is put before every text."""
    pad_to_limit: bool = False
    """For text towers that were trained on padded input and read its last position."""
    pad_to: int | None = Field(None, ge=3)
    """The length of that padding, where it is not `max_tokens`."""
    prompt_name: str | None = None
    """For sentence-transformers: the checkpoint's prompt for items. By default, for documents."""
    window_seconds: float | None = Field(None, gt=0)
    """Sounds are cut into pieces of at most this length. By default, what the network hears."""
    trust_remote_code: bool = False
    """Lets the checkpoint's own code run."""

    @model_validator(mode="after")
    def _fits_its_library(self) -> Self:
        only = {"endpoint": "textual", "timm": "visual", "torchvision": "visual"}
        if self.library in only and self.modalities != [only[self.library]]:
            raise ValueError(f"with {self.library}, modalities must be [{only[self.library]}]")
        is_sentences = self.library == "sentence-transformers"
        if ("audio" if is_sentences else "joint") in self.modalities:
            raise ValueError("sentence-transformers reads no audio, and it alone reads joint input")
        if (self.library == "endpoint") != (self.address is not None):
            raise ValueError("address goes with library endpoint")
        if self.address and not re.fullmatch(r"https?://[^@?#\s]+", self.address):
            raise ValueError("address must be http or https, and a key belongs in RECEVAL_API_KEY")
        if self.address and (self.layer or self.pooling):
            raise ValueError("an endpoint has no layer and no pooling")
        if (self.library == "torchvision") != (self.architecture is not None):
            raise ValueError("architecture, such as resnet50, goes with library torchvision")
        if self.library == "torchvision" and self.pooling and not self.layer:
            raise ValueError("with torchvision, pooling needs a layer")
        if self.library != "torchvision" and self.preprocessing == "stretch":
            raise ValueError("preprocessing stretch is for library torchvision")
        return self

    def reads(self, kind: Kind) -> bool:
        has_both = {"visual", "textual"} <= set(self.modalities)
        is_joint = kind == "joint" and has_both and self.library == "sentence-transformers"
        return is_joint or MODALITY_OF_KIND[kind] in self.modalities


_VISION = {"library": "transformers", "modalities": ["visual"]}
_SENTENCES = {"library": "sentence-transformers", "modalities": ["textual"]}
_TORCHVISION = {"library": "torchvision", "modalities": ["visual"], "architecture": "resnet50"}
_SOUND = {"library": "transformers", "modalities": ["audio"], "pooling": "mean"}
_TWO_TOWERS = {"library": "transformers", "modalities": ["visual", "textual"], "normalize": True}

BUILT_IN: dict[str, dict[str, Any]] = {
    "resnet50": {**_VISION, "checkpoint": "microsoft/resnet-50"},
    "resnet50_torchvision": {**_TORCHVISION, "checkpoint": "IMAGENET1K_V2"},
    "mmfashion": {**_TORCHVISION, "checkpoint": "mmfashion.pth", "preprocessing": "stretch"},
    "vit": {**_VISION, "checkpoint": "google/vit-base-patch16-224", "pooling": "cls"},
    "dinov2": {**_VISION, "checkpoint": "facebook/dinov2-small"},
    "sbert": {**_SENTENCES, "checkpoint": "sentence-transformers/all-mpnet-base-v2"},
    "minilm": {**_SENTENCES, "checkpoint": "sentence-transformers/all-MiniLM-L6-v2"},
    "e5": {**_SENTENCES, "checkpoint": "intfloat/e5-small-v2", "prefix": "query: "},
    "multilingual": {
        **_SENTENCES,
        "checkpoint": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    },
    "granite": {**_SENTENCES, "checkpoint": "ibm-granite/granite-embedding-small-english-r2"},
    "potion": {**_SENTENCES, "checkpoint": "minishlab/potion-base-8M"},
    "qwen3vl": {
        **_SENTENCES,
        "checkpoint": "Qwen/Qwen3-VL-Embedding-2B",
        "modalities": ["visual", "textual", "joint"],
    },
    "align": {**_TWO_TOWERS, "checkpoint": "kakaobrain/align-base"},
    "altclip": {**_TWO_TOWERS, "checkpoint": "BAAI/AltCLIP"},
    "clip": {**_TWO_TOWERS, "checkpoint": "openai/clip-vit-base-patch16"},
    "siglip": {**_TWO_TOWERS, "checkpoint": "google/siglip-base-patch16-224", "pad_to_limit": True},
    "siglip2": {**_TWO_TOWERS, "checkpoint": "google/siglip2-base-patch16-224"},
    "clap": {
        **_TWO_TOWERS,
        "checkpoint": "laion/clap-htsat-unfused",
        "modalities": ["audio", "textual"],
    },
    "whisper": {**_SOUND, "checkpoint": "openai/whisper-base"},
    "wav2vec2": {**_SOUND, "checkpoint": "facebook/wav2vec2-base-960h"},
}

ENGLISH = "English"


class Facts(NamedTuple):
    revision: str
    """The one that these facts are of. Empty if it is unknown."""
    million_parameters: int
    languages: str
    licence: str
    is_tested: bool = True
    """With its real weights."""


# By checkpoint, because an entry may be pointed at another.
FACTS = {
    "microsoft/resnet-50": Facts("34c2154c", 26, "", "Apache-2.0"),
    "google/vit-base-patch16-224": Facts("3f49326e", 87, "", "Apache-2.0"),
    "facebook/dinov2-small": Facts("ed25f3a3", 22, "", "Apache-2.0"),
    "sentence-transformers/all-mpnet-base-v2": Facts("e8c3b32e", 109, ENGLISH, "Apache-2.0"),
    "sentence-transformers/all-MiniLM-L6-v2": Facts("1110a243", 23, ENGLISH, "Apache-2.0"),
    "intfloat/e5-small-v2": Facts("ffb93f3b", 33, ENGLISH, "MIT"),
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": Facts(
        "e8f8c211", 118, "many", "Apache-2.0"
    ),
    "ibm-granite/granite-embedding-small-english-r2": Facts("2ab6fa8e", 48, ENGLISH, "Apache-2.0"),
    "minishlab/potion-base-8M": Facts("bf8b0566", 8, ENGLISH, "MIT", is_tested=False),
    "Qwen/Qwen3-VL-Embedding-2B": Facts("9f2f7e71", 2128, "many", "Apache-2.0", is_tested=False),
    "kakaobrain/align-base": Facts("e96a37fa", 172, ENGLISH, "not stated", is_tested=False),
    "BAAI/AltCLIP": Facts("", 864, "English and Chinese", "CreativeML OpenRAIL-M", is_tested=False),
    "openai/clip-vit-base-patch16": Facts("57c21647", 150, ENGLISH, "not stated", is_tested=False),
    "google/siglip-base-patch16-224": Facts("7fd15f06", 203, ENGLISH, "Apache-2.0"),
    "google/siglip2-base-patch16-224": Facts("75de2d55", 375, "many", "Apache-2.0"),
    "laion/clap-htsat-unfused": Facts("8fa0f1c6", 153, ENGLISH, "Apache-2.0", is_tested=False),
    "openai/whisper-base": Facts("e37978b9", 73, "many", "Apache-2.0"),
    "facebook/wav2vec2-base-960h": Facts("22aad52d", 94, ENGLISH, "Apache-2.0"),
    "IMAGENET1K_V2": Facts("11ad3fa6", 26, "", "BSD-3-Clause", is_tested=False),
    "mmfashion.pth": Facts("", 26, "", "Apache-2.0", is_tested=False),
}

_USUAL_SIZE = 100


def size_of(extractor: str, checkpoint: str) -> int:
    """In millions of parameters, as a cost that no timing can change. Code counts as 1."""
    if extractor in WITHOUT_ENCODER:
        return 0
    if checkpoint in FACTS:
        return FACTS[checkpoint].million_parameters
    return _USUAL_SIZE if checkpoint else 1


# By kind, the encoders that `auto` lets race.
AUTO = {
    "image": ["resnet50", "dinov2", "siglip2"],
    "text": ["minilm", "multilingual", "sbert", "tfidf"],
    "audio": ["whisper", "clap"],
    "attributes": ["onehot"],
    "joint": ["qwen3vl"],
}
