"""The record that describes a pretrained network, and the ones that are built in."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from pipeline.settings import Settings

Precision = Literal["float32", "bfloat16", "float16", "int8"]

# Choices for any modality that run no encoder.
WITHOUT_ENCODER = ("precomputed", "noise", "none")


class ExtractorSpec(Settings):
    library: Literal["transformers", "sentence-transformers", "timm", "torchvision", "open_clip"]
    """Required: transformers, sentence-transformers, timm, torchvision or open_clip."""
    checkpoint: str = Field(min_length=1)
    """Required: a Hugging Face name or a local folder; for torchvision, weights or a file."""
    modalities: list[Literal["visual", "textual", "audio"]] = Field(min_length=1)
    """Required, as in [visual]. It also serves declared modalities of the same kinds."""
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
        only = {"sentence-transformers": "textual", "timm": "visual", "torchvision": "visual"}
        if self.library in only and self.modalities != [only[self.library]]:
            raise ValueError(f"with {self.library}, modalities must be [{only[self.library]}]")
        if (self.library == "torchvision") != (self.architecture is not None):
            raise ValueError("architecture, such as resnet50, goes with library torchvision")
        if self.library == "torchvision" and self.pooling and not self.layer:
            raise ValueError("with torchvision, pooling needs a layer")
        if self.library != "torchvision" and self.preprocessing == "stretch":
            raise ValueError("preprocessing stretch is for library torchvision")
        return self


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

# By kind, the encoders that `auto` lets race.
AUTO = {
    "image": ["resnet50", "dinov2", "siglip2"],
    "text": ["minilm", "multilingual", "sbert", "tfidf"],
    "audio": ["whisper", "clap"],
    "attributes": ["onehot"],
}
