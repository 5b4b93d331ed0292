"""The text side of Equation 1: prompt, quality condition, placeholders, then padding."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from pydantic import PositiveInt
from tokenizers import Tokenizer

from pave_core.arrays import Ints
from pave_core.episode import Condition
from pave_core.errors import PaveError
from pave_core.io.files import Model

UNKNOWN_WORD = "<unk>"


class Prompt(NamedTuple):
    """One tokenised prompt. The visual tokens go after its first token."""

    token_ids: Ints
    """The tokens [length]. The padding comes after the placeholders, so causal attention hides it from them."""
    placeholder_index: Ints
    """The placeholders' positions in `token_ids` [placeholders]."""


class PromptFormat(Model):
    """How an instruction becomes a fixed number of tokens."""

    template: str
    """The prompt's text, in which `{instruction}` is replaced by the instruction in lower case."""
    placeholders: PositiveInt
    placeholder_id: int
    length: PositiveInt
    conditioned: bool = True
    """Whether the prompt states a condition. An actor that was trained without conditions is never given one."""

    def encode(self, tokenizer: Tokenizer, instruction: str, condition: Condition) -> Prompt:
        """Tokenise an instruction under a condition, or raise `PaveError` if the policy cannot take it."""
        if not instruction.strip():
            raise PaveError("the instruction is empty")
        if condition == Condition.NEGATIVE and not self.conditioned:
            raise PaveError("the policy was trained without conditions, so it has no negative one")
        words = instruction.strip().lower()
        for token in tokenizer.get_added_tokens_decoder().values():
            if token.special and token.content in words:
                raise PaveError(f"the instruction {instruction!r} holds {token.content}, which is a control token")
        text = self.template.replace("{instruction}", words)
        if self.conditioned and condition != Condition.NULL:
            text += f"\nAdvantage: {condition}"
        encoding = tokenizer.encode(text, add_special_tokens=False)
        ids = encoding.ids
        unknown_id = tokenizer.token_to_id(UNKNOWN_WORD)
        if unknown_id in ids:
            word = text[slice(*encoding.offsets[ids.index(unknown_id)])]
            # A word that is in every training instruction is in the vocabulary only as a part of phrases.
            if any(word in phrase.split() for phrase in tokenizer.get_vocab()):
                raise PaveError(f"the policy was not trained on the phrase around {word!r} in {instruction!r}")
            raise PaveError(f"the policy was not trained on the word {word!r}, in the instruction {instruction!r}")
        if len(ids) + self.placeholders > self.length:
            room = self.length - self.placeholders
            raise PaveError(f"the instruction {instruction!r} makes {len(ids)} tokens; the policy takes {room}")
        token_ids = np.array(ids + [self.placeholder_id] * (self.length - len(ids)), np.int32)
        return Prompt(token_ids, np.arange(len(ids), len(ids) + self.placeholders, dtype=np.int32))
