"""Teaches Beam's Dask runner to deal elements out and to gather them. Its own Reshuffle does nothing."""

from typing import Any

import apache_beam as beam
from apache_beam.pvalue import PCollection
from apache_beam.runners.dask.transform_evaluator import TRANSLATIONS, DaskBagOp


class Repartition(beam.PTransform):
    def __init__(self, partitions: int) -> None:
        super().__init__()
        self.partitions = partitions

    def expand(self, input_or_inputs: Any) -> Any:
        return PCollection.from_(input_or_inputs)


class _Repartitioning(DaskBagOp):
    def apply(self, input_bag: Any, side_inputs: Any = None) -> Any:
        transform: Any = self.transform
        return input_bag.repartition(npartitions=transform.partitions)


TRANSLATIONS[Repartition] = _Repartitioning  # pyright: ignore[reportArgumentType]
