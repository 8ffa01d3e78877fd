"""Predict for the rows of a file, one batch at a time."""

__lazy_modules__ = ["xorcube.utils.progress"]

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from contextvars import copy_context
from pathlib import Path

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from xorcube.io.batches import Batch, BatchReader
from xorcube.io.model_signature import ModelSignature
from xorcube.io.options import ReadOptions
from xorcube.io.tables.writers import Columns
from xorcube.utils.progress import open_progress_bar
from xorcube.utils.typing import Array


class FilePredictions:
    """A table of predictions for a file. Its `column_names` are known before any is computed."""

    def __init__(
        self,
        model: BaseEstimator,
        path: Path,
        options: ReadOptions,
        *,
        with_probabilities: bool = False,
        copy: Sequence[str] = (),
    ) -> None:
        self._signature = ModelSignature.from_model(model)
        if with_probabilities and self._signature.classes is None:
            raise ValueError("The model predicts values, which have no probabilities.")
        self._with_probabilities = with_probabilities
        self._n_jobs = options.n_jobs
        self._reader = BatchReader(self._signature, path, options, copy=copy)
        output_names = self._list_output_names()
        copied_names = [
            f"{name} (input)" if name in output_names else name
            for name in self._reader.copied_names
        ]
        self.column_names = copied_names + output_names
        self.unused_input_names = self._reader.unused_names

    def iter_blocks(self, verbose: bool = False) -> Iterator[Columns]:
        """Yield all columns, for one batch of rows at a time."""
        signature = self._signature
        predict = make_predict_function(signature)
        for batch in prefetch_batches(self._reader, self._n_jobs, verbose):
            if self._with_probabilities and signature.classes is not None:
                probabilities = signature.model.predict_proba(batch.X)
                outputs = [signature.classes[probabilities.argmax(axis=1)], *probabilities.T]
            else:
                outputs = list(predict(batch.X).reshape(batch.row_count, -1).T)
            has_table_labels = signature.table_encoder and signature.classes is not None
            if has_table_labels and outputs[0].dtype.kind == "f":
                outputs[0] = outputs[0].astype(str)  # as the table spelled them: 6.0, and not 6
            yield [*batch.copied_columns, *outputs]

    def _list_output_names(self) -> list[str]:
        signature = self._signature
        if signature.classes is not None:
            labels = list(signature.classes) if self._with_probabilities else []
            return ["prediction", *(f"probability_{label}" for label in labels)]
        names = signature.table_encoder.target_names_ if signature.table_encoder else []
        targets = names or range(1, signature.target_count + 1)
        return [f"prediction_{name}" for name in targets] if len(targets) > 1 else ["prediction"]


def make_predict_function(signature: ModelSignature) -> Callable[[ArrayLike], Array]:
    """Return a function for consecutive batches. A sequence model keeps its state between them."""
    model = signature.model
    return model.stream().run if signature.is_sequential else model.predict


def prefetch_batches(
    batches: Iterable[Batch], n_jobs: int | None, verbose: bool
) -> Iterator[Batch]:
    """Yield `batches`. Unless `n_jobs` is 1, the next one is read while the caller uses one."""
    iterator = iter(batches)
    row_count = 0
    update_progress = None
    with ThreadPoolExecutor(1) as executor, ExitStack() as stack:
        batch: Batch | None = next(iterator)
        while batch is not None:
            # The context lets the reader's messages reach the caller's `collect_messages`.
            future = executor.submit(copy_context().run, lambda: next(iterator, None))
            if n_jobs == 1:
                wait([future])
            yield batch
            row_count += batch.row_count
            batch = future.result()
            if batch is not None:  # a file of one batch needs no progress bar
                if update_progress is None:
                    update_progress = stack.enter_context(open_progress_bar(None, verbose))
                update_progress(row_count, "rows")
