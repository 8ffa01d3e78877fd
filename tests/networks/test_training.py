import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.exceptions import ConvergenceWarning

from xorcube.core.network import TrainingChunk
from xorcube.networks.training import DivergenceError, Schedule, run_training
from xorcube.preprocessing.splitting import split_stratified

TWO_EPOCHS = Schedule(epochs=2, sample_count=4, batch_size=4, learning_rate=0.1, rate_floor=1)


class FakeTrainer:
    """Reports `losses` in turn. Its network is the number of chunks that it has trained on."""

    def __init__(self, losses):
        self._losses = iter(losses)
        self._loss = 1
        self.learning_rates = []
        self.chunk_count = 0

    def train_chunk(self, chunk, learning_rates):
        self.learning_rates += learning_rates.tolist()
        self.chunk_count += 1
        self._loss = next(self._losses)
        return self._loss * len(chunk.indices)

    def get_loss(self):
        return self._loss

    def get_network(self):
        return self.chunk_count


def train_on_chunks(trainer, schedule, chunk_sizes=(4,), **options):
    chunks = [TrainingChunk(None, None, None, np.arange(size)) for size in chunk_sizes]
    return run_training(trainer, schedule, lambda: chunks, trainer.get_loss, **options)


def test_cosine_decay_across_chunks_and_epochs():
    trainer = FakeTrainer([1, 0.5] * 3)
    state = train_on_chunks(trainer, Schedule(3, 10, 4, 0.5, 0.1), chunk_sizes=(8, 2))
    decay = (1 + np.cos(np.linspace(0, np.pi, 9))) / 2
    np.testing.assert_allclose(trainer.learning_rates, 0.05 + 0.45 * decay, rtol=1e-6)
    assert [record["loss"] for record in state.history] == pytest.approx([0.9] * 3)
    assert state.best_epoch == 3


@pytest.mark.parametrize(
    ("patience", "epoch_count", "best_epoch"), [(None, 6, 6), (2, 4, 2), (4, 6, 6)]
)
def test_best_network_is_selected(patience, epoch_count, best_epoch):
    errors = iter([5, 3, 4, 3, 4, 1])
    callback_records = []
    state = train_on_chunks(
        FakeTrainer([1] * 6),
        Schedule(6, 4, 4, 0.1, 1, patience),
        compute_validation_metrics=lambda: {"validation_error": next(errors)},
        callbacks=[lambda state: callback_records.append(state.history[-1])],
    )
    assert len(state.history) == epoch_count
    assert state.best_epoch == state.best_network == best_epoch
    assert callback_records == state.history


@pytest.mark.parametrize("losses", [[1, np.nan], [np.inf, 1], [1e4, 0.1], [1, 11], [200, 1]])
def test_divergence_raises(losses):
    with pytest.raises(DivergenceError):
        train_on_chunks(FakeTrainer(losses), TWO_EPOCHS)


def test_moderate_loss_increase_warns():
    with pytest.warns(ConvergenceWarning, match="from 1 to 4 by epoch 2"):
        train_on_chunks(FakeTrainer([20, 4]), TWO_EPOCHS)


def test_recovered_loss_spike_does_not_raise():
    state = train_on_chunks(FakeTrainer([200, 0.2]), TWO_EPOCHS)
    assert state.history[-1]["loss"] == 0.2


@given(st.lists(st.integers(1, 60), min_size=1, max_size=12), st.floats(0, 0.9))
def test_split_is_stratified_and_trains_on_every_class(class_counts, fraction):
    labels = np.repeat(np.arange(len(class_counts)), class_counts)
    split = split_stratified(labels, fraction, np.random.default_rng(0))
    assert sorted([*split.train, *split.test]) == list(range(len(labels)))
    assert set(labels[split.train]) == set(labels)
    test_counts = np.bincount(labels[split.test], minlength=len(class_counts))
    assert np.abs(test_counts - fraction * np.array(class_counts)).max() <= 1


def test_split_is_shuffled():
    split = split_stratified(np.zeros(1000, int), 0.1, np.random.default_rng(0))
    assert 400 < split.test.mean() < 600


def test_split_size_with_small_classes():
    split = split_stratified(np.arange(300) // 3, 0.1, np.random.default_rng(0))
    assert len(split.test) == 30
