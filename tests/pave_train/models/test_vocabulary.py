import pytest

from pave_core.episode import Condition
from pave_core.errors import PaveError
from pave_train.models.vocabulary import make_tokenizer
from pave_train.presets import load_preset


@pytest.mark.parametrize(
    ("instruction", "cause"),
    [("put the blue block away", "the word 'blue'"), ("put the red block down", "the phrase around 'block'")],
)
def test_a_refusal_calls_only_a_word_that_no_instruction_had_unknown(instruction, cause):
    trained = ["put the red block away", "put the green block away"]
    tokenizer, prompt = make_tokenizer(load_preset("tiny").language, trained)
    with pytest.raises(PaveError, match=cause):
        prompt.encode(tokenizer, instruction, Condition.NULL)
