"""What keeps a GPU busy, as far as it shows without one."""

import os
import subprocess
import sys
import threading

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from pave_core.errors import PaveError
from pave_train.compute import devices
from pave_train.compute.processes import accelerator
from pave_train.features.store import Store, item, write_pack
from pave_train.perf.host_time import chosen_passes, host_times
from pave_train.perf.stand_ins import random_compact, random_paper
from pave_train.perf.training_rig import TrainingRig, brief
from pave_train.presets.training import Compute
from pave_train.training.memory import Footprint, Passes
from pave_train.training.samples.batches import totals_of
from pave_train.training.trainer import example_batch

SHALLOW = random_paper(1 / 24).changed(["encoder.image_size_px=32"])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("rig")


def test_the_papers_size_gets_large_passes_that_fit_24_and_80_gb(folder):
    chosen = chosen_passes(folder)
    assert [passes.checkpointing for passes in chosen.values()] == ["full", "none"]
    # Beside 12 GB that last, a sample takes about 0.5 GB with full checkpointing, and 3.5 without.
    assert all(16 <= passes.micro_batch < 24 for passes in chosen.values())


def test_the_host_is_timed_under_each_choice_beside_the_baseline(folder, monkeypatch):
    short = random_paper(1 / 24).changed(["base.batch_size=12"])
    monkeypatch.setattr("pave_train.perf.host_time.random_paper", lambda: short)
    baseline, chosen = host_times(folder, {24: Passes(6, "full")})
    assert [(row.gpu_gb, row.passes, row.checkpointing) for row in (baseline, chosen)] == [
        (None, 4, "selective"),
        (24, 2, "full"),
    ]
    assert chosen.share == pytest.approx(chosen.ms_a_sample / baseline.ms_a_sample)


def test_the_choice_fits_and_keeps_what_was_asked_for(folder):
    rig = TrainingRig(folder, brief(SHALLOW, 1, 1))
    actor = rig.actor()
    footprint = Footprint(actor, example_batch(rig.sampler, rig.batches(cached=False)), bf16=True, processes=1)

    def memory_for(passes):
        return (footprint.pass_bytes(passes) + footprint.lasting_bytes + 2e9 + 1) / 0.88

    assert footprint.choose(Compute(), memory_for(Passes(64, "none")), 64) == (64, "none")
    part = footprint.choose(Compute(), memory_for(Passes(32, "none")), 64)
    assert part.checkpointing == "none"
    assert 24 <= part.micro_batch <= 32
    tight = memory_for(Passes(8, "none"))
    assert footprint.choose(Compute(), tight, 64).checkpointing == "full"
    assert footprint.choose(Compute(micro_batch=8), tight, 64) == (8, "none")
    assert footprint.choose(Compute(micro_batch=64), tight, 64) == (64, "full")
    with pytest.raises(PaveError, match=r"takes about \d+ GB, and the GPU has 2 free; use --preset compact"):
        footprint.choose(Compute(), 2e9, 64)
    assert all(each.grad is None and type(each) is torch.nn.Parameter for each in actor.parameters())


class Waits(TorchDispatchMode):
    """The operators that would make the host wait for a GPU, which the device `meta` stands for."""

    def __init__(self):
        super().__init__()
        self.found = []

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        result = operation(*arguments, **(options or {}))
        tensors = [each for each in tree_leaves((arguments, result)) if torch.is_tensor(each) and each.ndim]
        if len({each.device for each in tensors}) > 1 and not (options or {}).get("non_blocking"):
            self.found.append(str(operation))
        return result


@pytest.mark.parametrize("preset", [SHALLOW, random_compact()], ids=["paper", "compact"])
def test_a_pass_never_waits_for_the_device(folder, preset, monkeypatch):
    """To read a value back from `meta` is an error, so that cannot pass either."""
    rig = TrainingRig(folder, brief(preset, 4, 1).changed(["compute.precision=fp32"]))
    rig.fill_cache()
    batches, draw, actor = rig.batches(), rig.sampler.draw(0), rig.actor().to("meta")
    prepared = batches.prepare(draw, True)
    monkeypatch.setitem(accelerator().state._shared_state, "device", torch.device("meta"))
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: torch.enable_grad())
    monkeypatch.setattr(torch, "is_autocast_enabled", lambda *_: False)
    for _ in range(2):  # The first copies some constants.
        with Waits() as waits:
            actor(batches.finish(prepared, totals_of(draw)))[0].total.backward()
    assert waits.found == []


def test_other_threads_run_while_the_cache_is_read(tmp_path):
    """With so long an interval, the reader gives up the GIL only where it means to."""
    items = item(0, np.arange(8), np.arange(8))
    rows = np.random.default_rng(0).integers(0, 256, (8, 1 << 20), np.uint8)
    write_pack(tmp_path, items, rows)
    store, inside, done, seen = Store([tmp_path], 1 << 20), [], threading.Event(), threading.Event()

    def watch():
        while not done.wait(0.0001):
            if inside:
                seen.set()

    def mark(frame, event, function):
        if function is os.preadv:
            inside[:] = [True] * (event == "c_call")

    interval = sys.getswitchinterval()
    sys.setswitchinterval(100)
    (watcher := threading.Thread(target=watch)).start()
    sys.setprofile(mark)
    try:
        for _ in range(1000):
            read = store.rows(items[::-1])
            if seen.is_set():
                break
    finally:
        sys.setprofile(None)
        sys.setswitchinterval(interval)
        done.set()
        watcher.join()
    assert seen.is_set()
    assert np.array_equal(read.numpy(), rows[::-1])


def test_a_gpu_that_torch_cannot_use_is_an_error(monkeypatch):
    assert not devices.has_usable_gpu()
    monkeypatch.setattr(devices, "has_nvidia_gpu", lambda: True)
    with pytest.raises(PaveError, match=r"NVIDIA GPU that torch \S+ cannot use.*CUDA_VISIBLE_DEVICES=-1"):
        devices.has_usable_gpu()
    train = "from pave_train.compute import devices, processes; devices.has_nvidia_gpu = lambda: True"
    train += "; processes.accelerator()"
    assert "cannot use" in subprocess.run([sys.executable, "-c", train], capture_output=True, text=True).stderr
