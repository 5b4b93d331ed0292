"""Loading models and tokenizers in transformers' layout, strictly: that library would randomise a missing weight."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import torch
from tokenizers import Tokenizer
from transformers import PreTrainedModel
from transformers.utils import logging

from pave_core.errors import PaveError
from pave_train.models.weights.sources import locate, tensor_files, tokenizer_file

_UNUSED = ("lm_head.", "text_model.", "logit_", "classifier.")
"""The prefixes of weights that may be left over: a language model's or classifier's head, and SigLIP's text half."""


def load_pretrained(
    kind: Any,  # noqa: ANN401
    source: str,
    sizes: Mapping[str, object],
    dtype: torch.dtype = torch.float32,
    attention: str = "sdpa",
) -> PreTrainedModel:
    """Load a frozen model of the transformers class `kind`. `sizes` are values that its configuration must have."""
    folder = locate(source)
    if not (folder / "config.json").is_file():
        raise PaveError(f"{folder}: not the folder of a model, for it has no config.json")
    tensor_files(folder)
    options = {"dtype": dtype, "attn_implementation": attention, "use_safetensors": True, "trust_remote_code": False}
    try:
        with _quiet():
            model, found = kind.from_pretrained(
                folder, output_loading_info=True, ignore_mismatched_sizes=True, **options
            )
    except Exception as error:  # A damaged folder raises errors of several libraries, with no common class.
        raise PaveError(
            f"{folder}: cannot be loaded; download it again ({' '.join(str(error).split())[:200]})"
        ) from None
    faults = [f"{name} is missing" for name in sorted(found["missing_keys"])]
    faults += [f"{name} has the shape {tuple(shape)}" for name, shape, _ in sorted(found["mismatched_keys"])]
    faults += [f"{name} is left over" for name in sorted(found["unexpected_keys"]) if not name.startswith(_UNUSED)]
    if faults:
        raise PaveError(f"{folder}: not the weights of its {type(model).__name__}: {faults[0]}")
    check_sizes(model.config.to_dict(), sizes, folder)
    return cast("PreTrainedModel", model.requires_grad_(False).eval())


def read_config(folder: Path) -> dict[str, Any]:
    """Read the `config.json` in a model's folder."""
    try:
        return dict(json.loads((folder / "config.json").read_bytes()))
    except (OSError, ValueError, TypeError, RecursionError):
        raise PaveError(f"{folder / 'config.json'}: missing, or not a model's configuration") from None


def check_sizes(config: Mapping[str, object], sizes: Mapping[str, object], folder: Path) -> None:
    """Refuse a model whose configuration contradicts the preset."""
    for key, wanted in sizes.items():
        if config.get(key) != wanted:
            raise PaveError(f"{folder}: its {key} is {config.get(key)}, but the preset has {wanted}")


def load_tokenizer(source: str) -> Tokenizer:
    """Load the tokenizer of a model's folder or of a `tokenizer.json`, with padding and truncation off."""
    path = tokenizer_file(source)
    try:
        tokenizer = Tokenizer.from_file(str(path))
    except Exception as error:  # The library raises no more specific class.
        raise PaveError(f"{path}: not a tokenizer ({error})") from None
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


@contextmanager
def _quiet() -> Iterator[None]:
    """Silence transformers' loading report. It would list the unused heads, and `load_pretrained` checks the rest."""
    level = logging.get_verbosity()
    logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    try:
        yield
    finally:
        logging.set_verbosity(level)
