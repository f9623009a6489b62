"""What must hold on a CUDA device. The tests without the mark need none."""

import pickle
from collections import Counter

import numpy as np
import pandas as pd
import pytest
import torch
from databases import fitted_sequences, visits
from sdv.sampling import Condition
from tables import customers, fitted
from torch.utils._python_dispatch import TorchDispatchMode

from sdv_bitshift import SGNImageGenerator, SGNSynthesizer
from sdv_bitshift.nn import device
from sdv_bitshift.nn.device import Hardware

TABLE = customers(5_000).assign(tier=lambda rows: rows["plan"].str.upper())


def needs_gpu(test):
    skip = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
    return pytest.mark.gpu(skip(test))


class Counting(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        result = function(*arguments, **(options or {}))
        self.counts["launches"] += not function.is_view
        if function is torch.ops.aten._to_copy.default:
            self.counts["copies"] += result.device != arguments[0].device
        return result


def counts_of_sampling(synthesizer, n_rows):
    synthesizer.sample(1)
    with Counting() as counting:
        synthesizer.sample(n_rows)
    return {kind: n / len(synthesizer._model.order) for kind, n in counting.counts.items()}


def everything(synthesizer):
    asked = [Condition({"active": True, "age": slice(30, 40)}, 1_000)]
    gappy = TABLE[:500].mask(np.random.default_rng(0).random((500, 7)) < 0.25)
    parts = synthesizer.sample(1), synthesizer.sample_from_conditions(asked)
    return [*(part["t"] for part in parts), synthesizer.impute(gappy, "best")]


def adapted():
    synthesizer = fitted(TABLE, cls=SGNSynthesizer, target="plan", epochs=5)
    synthesizer.adapt(TABLE[:100].assign(spend=lambda rows: rows["spend"] * 2))
    return synthesizer


MAKERS = {
    "default": lambda: [(own := fitted(TABLE)).sample(300_000)["t"], *everything(own)],
    "paper": lambda: [fitted(TABLE, recipe="paper", steps=200, timesteps=20).sample(2_000)["t"]],
    "adapted": lambda: [adapted().sample(2_000)["t"]],
    "histories": lambda: [fitted_sequences(visits(200), epochs=5).sample_sequences(200)["t"]],
}


@needs_gpu
@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_the_seed_fixes_the_rows(make):
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    for first, second in zip(make(), make(), strict=True):
        pd.testing.assert_frame_equal(first, second, check_exact=True)
    assert torch.cuda.max_memory_allocated() > before


@needs_gpu
def test_the_seed_fixes_the_images():
    images = np.random.default_rng(0).integers(0, 256, (400, 28, 28), dtype=np.uint8)
    labels = np.arange(400) % 2

    def make():
        generator = SGNImageGenerator(steps=100, random_state=0).fit(images, labels)
        return generator.generate(images[:40], labels[:40], 100)[0]

    np.testing.assert_array_equal(make(), make())


@needs_gpu
def test_a_model_fitted_on_a_gpu_saves_for_a_cpu():
    synthesizer = fitted(TABLE)
    pickled = pickle.dumps(synthesizer)
    assert b"torch" not in pickled
    loaded = pickle.loads(pickled)
    loaded.enable_gpu = False
    for own in (synthesizer, loaded):
        means = [part.groupby("plan")["spend"].mean() for part in (own.sample(5_000)["t"], TABLE)]
        np.testing.assert_allclose(*means, rtol=0.1)


@needs_gpu
def test_copies_grow_with_the_fields_and_not_with_the_rows():
    counts = counts_of_sampling(fitted(TABLE, steps=50), 100_000)
    assert 0 < counts["copies"] <= 6
    assert counts["launches"] <= 90


def test_a_chunk_takes_a_few_dozen_launches_for_each_field():
    assert 10 < counts_of_sampling(fitted(TABLE, steps=5), 1_000)["launches"] <= 90


def test_a_card_without_kernels_gives_way_to_the_cpu(monkeypatch):
    def fail(*_, **__):
        raise RuntimeError("no kernel image is available for execution on the device")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", fail)
    monkeypatch.setattr(device, "_has_kernels", device._has_kernels.__wrapped__)
    with pytest.warns(UserWarning, match="CPU is used: no kernel image"):
        assert Hardware.choose(enable_gpu=True).device.type == "cpu"


def test_chunks_shrink_with_the_width_and_the_free_memory(monkeypatch):
    def rows(free, width):
        monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (free, free))
        return Hardware(torch.device("cuda"), torch.float32).chunk_rows(width)

    for name in ("memory_reserved", "memory_allocated"):
        monkeypatch.setattr(torch.cuda, name, lambda _: 0)
    assert rows(2**36, 256) == 8 * rows(2**29, 256) == 64 * rows(2**29, 2_048)


def test_convolutions_are_deterministic_only_while_we_run():
    with device._fixed_convolutions():
        assert torch.backends.cudnn.deterministic
    assert not torch.backends.cudnn.deterministic
