"""Adapts Beam's Dask runner to a pipeline of many steps."""

from typing import Any

import apache_beam as beam
import dask.config
from apache_beam.pvalue import PCollection
from apache_beam.runners.dask.dask_runner import DaskRunner
from apache_beam.runners.dask.transform_evaluator import TRANSLATIONS, DaskBagOp


class UnfusedDaskRunner(DaskRunner):
    """Keeps Dask from fusing tasks. It tells alike fused ones apart by a hash of 16 bits, so two steps may swap."""

    def run_pipeline(self, pipeline: Any, options: Any) -> Any:
        with dask.config.set(bag_optimize=False):
            return super().run_pipeline(pipeline, options)


class Repartition(beam.PTransform):
    """Deals elements out, or gathers them. The runner's own Reshuffle does nothing."""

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
