"""A tokenizer of words and phrases, for a backbone that has no pretrained one."""

from __future__ import annotations

import re
from collections.abc import Iterable
from itertools import groupby

from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers

from pave_core.episode import Condition
from pave_core.prompt import UNKNOWN_WORD, PromptFormat
from pave_train.presets import LanguageSettings

_PLACEHOLDER = "<action>"


def word_tokenizer(settings: LanguageSettings, instructions: Iterable[str]) -> tuple[Tokenizer, PromptFormat]:
    """A tokenizer that knows the words of the instructions, the template and the conditions.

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
    return tokenizer, PromptFormat(
        template=settings.template,
        placeholders=settings.placeholders,
        placeholder_id=vocabulary.index(_PLACEHOLDER),
        length=settings.prompt_length,
    )
