"""How one modality's vectors come about: which cells are the input, and what encodes it."""

from pipeline.datasets.options import FilterOptions
from pipeline.extractors.request import Request
from pipeline.settings import Settings
from pipeline.settings.modalities import Modality


class Encoding(Settings):
    request: Request
    modality: Modality
    text_fields: list[str] | None = None
    strip_html: bool = True

    @classmethod
    def given(cls, name: str) -> "Encoding":
        """For vectors that a program has handed over, and that nothing here could make again."""
        request = Request(modality=name, kind="attributes", name="precomputed")
        return cls(request=request, modality=Modality(kind="attributes"))

    @property
    def text(self) -> FilterOptions:
        return FilterOptions(text_fields=self.text_fields, strip_html=self.strip_html)
