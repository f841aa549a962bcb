"""One modality's vectors for the items that a fit knows, and for no others."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from pipeline.datasets.fetching.collector import Failure
from pipeline.extractors.encoding import Encoding
from pipeline.extractors.features import Features
from pipeline.extractors.imputation import imputed_matrix
from pipeline.messages.errors import UserError
from pipeline.saved.encoders import Encoder
from pipeline.training.workshop import Workshop


@dataclass(frozen=True, eq=False)
class Vectors:
    table: pd.DataFrame
    """Indexed by `item_id`. It lacks the items that have no input."""
    encoder: Encoder | None = None
    failures: list[Failure] = field(default_factory=list)
    learnt_from: pd.DataFrame | None = None
    """`item_id, input`, if each vector depends on all of these. With fewer, it learns again."""
    _learnt_again: dict[tuple[str, ...], "Vectors"] = field(default_factory=dict)

    @classmethod
    def encoded(
        cls,
        encoding: Encoding,
        ids: pd.Index,
        inputs: pd.DataFrame,
        row_ids: pd.Index,
        workshop: Workshop,
        may_lack: bool = True,
        must_read: bool = False,
    ) -> "Vectors":
        """Through the cache. `row_ids` says whose row is which in a bare matrix.

        `must_read` refuses an encoder that does not know the language of the texts.
        """
        features = Features(
            request=encoding.request,
            ids=ids,
            inputs=inputs,
            row_ids=row_ids,
            impute=may_lack,
            download=workshop.download,
            cluster=workshop.cluster,
        )
        if must_read:
            features.require_readable()
        table = features.frame().iloc[: features.record["items"]]
        encoder = Encoder.of(encoding, features.record.get("revision", ""), inputs)
        return cls(table, encoder, features.failures)

    def among(self, ids: pd.Index, encoding: Encoding, workshop: Workshop) -> "Vectors":
        if self.learnt_from is None or self.learnt_from["item_id"].isin(ids).all():
            is_known = self.table.index.isin(ids)
            return self if is_known.all() else replace(self, table=self.table[is_known])
        inputs = self.learnt_from[self.learnt_from["item_id"].isin(ids)]
        if (key := tuple(inputs["item_id"])) not in self._learnt_again:
            self._learnt_again[key] = Vectors.encoded(encoding, ids, inputs, ids, workshop)
        return self._learnt_again[key]

    def matrix(self, ids: pd.Index, modality: str) -> np.ndarray:
        """A row for each of these items. One without a vector gets the mean of all that it has."""
        if self.table.empty:
            raise UserError(
                f"None of the items has a {modality} vector. The vectors' ids must look like "
                f"{ids[0]!r}, in an item_id column or in the index."
            )
        everything = self.table.index.union(ids)
        chunk = self.table.index.tolist(), self.table.to_numpy()
        return imputed_matrix([chunk], everything)[everything.get_indexer(ids)]
