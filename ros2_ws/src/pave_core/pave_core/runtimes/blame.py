"""Finding the stage that makes a runtime miss a bundle's reference."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from pave_core.arrays import Floats
from pave_core.bundle.manifest import REFERENCE, STAGE_OUTPUTS, STAGES, TOKENIZER, Interface, read_manifest
from pave_core.bundle.reference import Agreement, Case, read_reference
from pave_core.episode import Condition
from pave_core.errors import PaveError
from pave_core.runtimes import Staged, load_runtime
from pave_core.runtimes.inputs import GraphInputs, graph_inputs

NO_STAGE = "none"


def shares_of_limit(bundle: Path, runtime: str, precision: str | None) -> dict[str, float]:
    """Return the error that each stage causes alone, as a share of the limit, on the case that misses furthest.

    The other stages run in float32 on the CPU. For the entry `NO_STAGE` all of them do, which leaves only the error of
    preprocessing and tokenising.
    """
    manifest = read_manifest(bundle, check_files=False)
    interface = manifest.interface
    tokenizer = Tokenizer.from_file(str(bundle / TOKENIZER))
    with (
        closing(load_runtime(runtime, bundle, manifest, precision)) as tried,
        closing(load_runtime("onnx", bundle, manifest)) as exact,
    ):
        if not isinstance(tried, Staged):
            raise PaveError(f"the {runtime} runtime cannot run a stage alone")
        assert isinstance(exact, Staged)

        def share(normalised: Floats, case: Case) -> float:
            differences = interface.action_normaliser.restore(normalised[0]) - case.actions
            return Agreement.of(differences[None], interface, tried.precision).share_of_limit

        cases = [(case, _inputs(case, interface, tokenizer)) for case in read_reference(bundle / REFERENCE, interface)]
        case, inputs = max(cases, key=lambda each: share(tried.run(each[1]), each[0]))
        sound = _run(inputs.typed(), dict.fromkeys(STAGES, exact))
        shares = {NO_STAGE: share(sound["actions"], case)}
        for i, stage in enumerate(STAGES):
            values = _run(sound, {stage: tried} | dict.fromkeys(STAGES[i + 1 :], exact))
            shares[stage] = share(values["actions"], case)
    return shares


def verdict(shares: Mapping[str, float]) -> str:
    """Say in a sentence what `shares_of_limit` found, and what to try."""
    if shares[NO_STAGE] > 1:
        return "The float32 graphs miss too, so no precision helps: OpenCV or tokenizers here differ from the export's."
    guilty = [stage for stage in STAGES if shares[stage] > 1]
    cause = f"The miss comes from {' and '.join(guilty)}." if guilty else "No stage misses alone; their errors add up."
    remedy = ",".join(f"{stage}=tf32" for stage in guilty or [max(STAGES, key=shares.__getitem__)])
    return f"{cause} Try a finer precision there, such as {remedy}, and then fp32."


def _inputs(case: Case, interface: Interface, tokenizer: Tokenizer) -> GraphInputs:
    prompt = interface.prompt.encode(tokenizer, case.instruction, interface.in_prompt(Condition.POSITIVE))
    return graph_inputs(interface, case.images, case.state, prompt, case.noise, case.committed)


def _run(given: Mapping[str, np.ndarray], runtimes: Mapping[str, Staged]) -> dict[str, np.ndarray]:
    values = dict(given)
    for stage, runtime in runtimes.items():
        values[STAGE_OUTPUTS[stage]] = runtime.run_stage(stage, values)
    return values
