"""The actor's tokenizer: its backbone's own, or without one a tokenizer of words and phrases."""

from __future__ import annotations

import re
from collections.abc import Iterable
from itertools import groupby

from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers

from pave_core.bundle.prompt import UNKNOWN_WORD, PromptFormat
from pave_core.episode import Condition
from pave_core.errors import PaveError
from pave_train.models.weights.pretrained import load_tokenizer
from pave_train.presets.models import LanguageSettings

_PLACEHOLDER = "<action>"


def make_tokenizer(settings: LanguageSettings, instructions: Iterable[str]) -> tuple[Tokenizer, PromptFormat]:
    """Return the tokenizer and the prompt format of a base actor that will be trained on these instructions."""
    if settings.tokenizer is None:
        tokenizer = _word_tokenizer(settings, instructions)
        placeholder_id = tokenizer.get_vocab()[_PLACEHOLDER]
    else:
        tokenizer = load_tokenizer(settings.tokenizer)
        placeholder_id = settings.placeholder_id
        tokens = max(tokenizer.get_vocab().values()) + 1
        if tokens > (settings.vocabulary or 0):
            raise PaveError(f"{settings.tokenizer}: has {tokens} tokens, more than the preset's language.vocabulary")
    return tokenizer, PromptFormat(
        template=settings.template,
        placeholders=settings.placeholders,
        placeholder_id=placeholder_id,
        length=settings.prompt_length,
    )


def _word_tokenizer(settings: LanguageSettings, instructions: Iterable[str]) -> Tokenizer:
    """Build a tokenizer that knows the words of the instructions, the template and the conditions.

    A run of words that all occur in every instruction tells none of them apart, and so becomes one token. That
    halves the cost of training.
    """
    texts = [text.lower().split() for text in instructions]
    shared = set.intersection(*map(set, texts))
    units = {f"Advantage: {Condition.POSITIVE}", f"Advantage: {Condition.NEGATIVE}"}
    units.update(settings.template.replace("{instruction}", " ").split())
    for words in texts:
        units.update(" ".join(run) for is_shared, run in groupby(words, shared.__contains__) if is_shared)
        units.update(set(words) - shared)
    vocabulary = [UNKNOWN_WORD, _PLACEHOLDER, *sorted(units - {UNKNOWN_WORD, _PLACEHOLDER})]
    tokenizer = Tokenizer(models.WordLevel({unit: i for i, unit in enumerate(vocabulary)}, UNKNOWN_WORD))
    tokenizer.normalizer = normalizers.Replace(Regex(r"\s+"), " ")
    phrases = "|".join(re.escape(unit) for unit in sorted(units, key=lambda unit: (-len(unit), unit)) if " " in unit)
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(rf"(?:{phrases})(?!\S)|\S+"), "removed", invert=True)
    return tokenizer
