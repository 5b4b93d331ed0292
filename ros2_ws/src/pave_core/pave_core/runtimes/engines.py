"""Building TensorRT engines from a bundle, and keeping them. One code path serves `tensorrt` and `tensorrt-rtx`."""

from __future__ import annotations

import importlib
import os
import time
from functools import cache
from pathlib import Path
from typing import Any

from pave_core.bundle.manifest import STAGES, WHOLE, Manifest, Precision, graph_file, weights_file
from pave_core.errors import PaveError, reason
from pave_core.io.files import Stored, atomic, file_digest, key_of, locked, read_json, user_cache, write_json
from pave_core.io.progress import console
from pave_core.runtimes.build_progress import build_progress
from pave_core.runtimes.cuda import Gpu
from pave_core.runtimes.precisions import Precisions

LIBRARIES = ("tensorrt", "tensorrt_rtx")
OLDEST = (10, 3)
CACHE_BYTES = 20 * 10**9
"""The cache's size, about ten rounds at full size. Beyond it, the least recently used engines are deleted."""
_AMPERE = (8, 0)
"""The compute capability of the first GPUs with bfloat16 and TF32."""


@cache
def library() -> tuple[Any, Any]:
    """Return TensorRT's module, and the one logger, which must outlive all that TensorRT makes.

    `PAVE_TENSORRT` chooses the module. Otherwise it is the first of `LIBRARIES` that is installed.
    """
    names = [os.environ["PAVE_TENSORRT"]] if os.environ.get("PAVE_TENSORRT") else LIBRARIES
    faults = []
    for name in names:
        if name not in LIBRARIES:
            raise PaveError(f"PAVE_TENSORRT is {name!r}, and must be {' or '.join(LIBRARIES)}")
        try:
            trt = importlib.import_module(name)
        except ImportError as error:
            faults.append(str(error))
            continue
        if name == "tensorrt" and tuple(map(int, trt.__version__.split(".")[:2])) < OLDEST:
            raise PaveError("TensorRT {} is too old; PAVE needs {}.{} or newer".format(trt.__version__, *OLDEST))
        return trt, trt.Logger(trt.Logger.WARNING)
    raise PaveError(
        f"TensorRT is not installed ({'; '.join(faults)}). Run `pip install tensorrt` in this environment "
        "(`tensorrt-cu12` if nvidia-smi shows a CUDA below 13), or choose the onnx runtime, which computes on the CPU"
    )


class Engine(Stored):
    """The description of a built engine, which is stored beside it as JSON."""

    part: str
    file: str
    sha256: str
    size_bytes: int
    build_seconds: float
    precision: Precision
    library: str
    gpu: str
    attentions: int | None = None
    """The number of attention operations in the graph, or None if the stored description lacks it."""


class Engines:
    """One bundle's engines for one GPU, one TensorRT, and a precision for each stage.

    An engine is keyed by the graph and weights that it came from, so bundles share a stage that they have in common.
    """

    def __init__(self, bundle: Path, manifest: Manifest, precision: str | None, gpu: Gpu | None) -> None:
        """Check that this GPU and TensorRT can build the bundle in `precision`, whose default is bf16.

        Only `tensorrt-rtx` can build without a GPU.
        """
        self._bundle = bundle
        self._digests = manifest.sha256
        self.precisions = Precisions(precision)
        self.precisions.check(bundle, manifest)
        self._trt, self._logger = library()
        self.library = f"{self._trt.__name__} {self._trt.__version__}"
        self.gpu = str(gpu or "no GPU")
        self.folder = user_cache("engines", "PAVE_ENGINES")
        self._capability = gpu.capability if gpu else ()
        if gpu is None and self._trt.__name__ == "tensorrt":
            raise PaveError("there is no NVIDIA GPU here; build engines on the computer that will run them")
        if gpu and gpu.capability < _AMPERE:
            if self._trt.__name__ != "tensorrt":
                raise PaveError(
                    f"the {gpu} has no bfloat16, and {self.library} no float32 for it; pip install tensorrt"
                )
            if {Precision.BF16, Precision.TF32}.intersection(self.precisions.by_stage.values()):
                raise PaveError(f"the {gpu} has no bfloat16 and no TF32; choose the precision fp16 or fp32")

    @property
    def parts(self) -> tuple[str, ...]:
        """The parts that can be built: each stage, and the whole graph if all stages have the same precision."""
        return (*STAGES, WHOLE) if self.precisions.uniform else STAGES

    def to_run(self) -> list[Engine]:
        """Return the whole graph's engine if it is cached, and otherwise the stages' engines, building any missing."""
        whole = self.cached(WHOLE) if WHOLE in self.parts else None
        return [whole] if whole else [self.get(stage)[0] for stage in STAGES]

    def cached(self, part: str) -> Engine | None:
        """Return a part's cached engine and mark it as recently used, or return None if it is missing or damaged."""
        path = self._path(part)
        try:
            engine = read_json(Engine, path.with_suffix(".json"))
            if (engine.file, engine.sha256) != (path.name, file_digest(path)):
                return None
        except (PaveError, OSError):
            return None
        if os.access(path, os.W_OK):
            path.touch()
        return engine

    def get(self, part: str, again: bool = False) -> tuple[Engine, bool]:
        """Return a part's engine, and whether it had to be built. With `again`, build it even if it is cached."""
        if not again and (engine := self.cached(part)):
            return engine, False
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise PaveError(f"{self.folder}: cannot hold engines ({reason(error)}); set PAVE_ENGINES") from None
        with locked(self.folder):
            if not again and (engine := self.cached(part)):  # Another process was building it.
                return engine, False
            for stale in filter(Path.is_file, self.folder.glob(".partial-*.engine")):
                stale.unlink()
            engine = self._build(part)
            self._trim()
        return engine, True

    def forget(self, part: str) -> None:
        """Delete a part's engine, if there is one."""
        if part in self.parts:
            _delete(self._path(part))

    def _path(self, part: str) -> Path:
        precision = self.precisions.of(part)
        files = graph_file(part, precision), *map(weights_file, STAGES if part == WHOLE else [part])
        key = key_of([self._digests[name] for name in files], precision, self.library, self.gpu)
        return self.folder / f"{part}-{key}.engine"

    def _build(self, part: str) -> Engine:
        trt = self._trt
        precision = self.precisions.of(part)
        graph = self._bundle / graph_file(part, precision)
        path = self._path(part)
        console.print(f"Building the {part} engine in {precision}, with {self.library}, for {self.gpu}")
        started = time.monotonic()
        builder = trt.Builder(self._logger)
        # The flag's number differs between versions.
        network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
        parser = trt.OnnxParser(network, self._logger)
        if not parser.parse_from_file(str(graph.absolute())):
            faults = "; ".join(str(parser.get_error(i)) for i in range(min(3, parser.num_errors)))
            raise PaveError(f"{graph}: {self.library} cannot read it: {faults}")
        config = builder.create_builder_config()
        if precision == Precision.TF32:
            config.set_flag(trt.BuilderFlag.TF32)
        else:
            config.clear_flag(trt.BuilderFlag.TF32)  # What the graph keeps in float32 needs all its bits.
        config.profiling_verbosity = trt.ProfilingVerbosity.DETAILED  # The kernels' names say what was fused.
        if self._capability and hasattr(trt, "ComputeCapability"):
            self._aim(config)
        with build_progress(trt, part) as monitor:
            config.progress_monitor = monitor
            built = builder.build_serialized_network(network, config)
        if built is None:
            way_out = "" if part == WHOLE else f"; another precision may build, as in {self._way_out(part)}"
            raise PaveError(f"{graph}: {self.library} could not build it; its own messages, above, say why{way_out}")
        with atomic(path) as partial, partial.open("wb") as file:
            file.write(built)
        engine = Engine(
            part=part,
            file=path.name,
            sha256=file_digest(path),
            size_bytes=path.stat().st_size,
            build_seconds=round(time.monotonic() - started, 1),
            precision=precision,
            library=self.library,
            gpu=self.gpu,
            attentions=_attentions(trt, network),
        )
        write_json(path.with_suffix(".json"), engine)
        return engine

    def _way_out(self, stage: str) -> str:
        return f"{stage}={Precision.FP16 if self.precisions.of(stage) == Precision.BF16 else Precision.FP32}"

    def _aim(self, config: Any) -> None:  # noqa: ANN401
        """Build for this GPU. By default, `tensorrt-rtx` builds for the RTX cards from Ampere on, whichever is here."""
        kinds = self._trt.ComputeCapability
        name = "SM{}{}".format(*self._capability)
        if not hasattr(kinds, name):
            console.print(f"Warning: {self.library} is not made for the {self.gpu}; if it fails, pip install tensorrt")
        config.num_compute_capabilities = 1
        config.set_compute_capability(getattr(kinds, name, kinds.CURRENT), 0)

    def _trim(self) -> None:
        own = {self._path(part) for part in self.parts}
        total = 0
        ours = (path for part in (*STAGES, WHOLE) for path in self.folder.glob(f"{part}-{'[0-9a-f]' * 16}.engine"))
        for path in sorted(filter(Path.is_file, ours), key=lambda path: -path.stat().st_mtime_ns):
            total += path.stat().st_size
            if total > CACHE_BYTES and path not in own:
                _delete(path)


def _attentions(trt: Any, network: Any) -> int:  # noqa: ANN401
    """Count the softmaxes of attention scores [batch, heads, queries, keys]. The keypoints' softmax has fewer axes."""
    layers = map(network.get_layer, range(network.num_layers))
    return sum(layer.type == trt.LayerType.SOFTMAX and len(layer.get_input(0).shape) == 4 for layer in layers)


def _delete(engine: Path) -> None:
    engine.with_suffix(".json").unlink(missing_ok=True)
    engine.unlink(missing_ok=True)
