from dataclasses import replace

import pytest
import torch

from pave_core.episode import Condition
from pave_train.models.actor import Actor, ActorBatch
from pave_train.models.vocabulary import word_tokenizer
from pave_train.presets import load_preset
from pave_train.training.optimiser import Optimiser

PRESET = load_preset("tiny")
TEXTS = ["put the red block down", "put the blue block down"]
TOKENIZER, PROMPT = word_tokenizer(PRESET.language, TEXTS)
B, H = 4, PRESET.masks.horizon


def prompts(text=TEXTS[0], condition=Condition.POSITIVE):
    return [torch.from_numpy(part).expand(B, -1) for part in PROMPT.encode(TOKENIZER, text, condition)]


@pytest.fixture(params=["velocity", "actions"])
def actor(request):
    torch.manual_seed(0)
    decoder = PRESET.decoder.model_copy(update={"output": request.param})
    actor = Actor(PRESET.model_copy(update={"decoder": decoder}), 3, 14, 14, TOKENIZER.get_vocab_size())
    for name, parameter in actor.named_parameters():
        if "lora_B" in name:  # At its initial zero, no gradient would reach lora_A.
            torch.nn.init.normal_(parameter, std=0.02)
    return actor


@pytest.fixture
def batch(actor):
    shape = actor.encoder.tokens, actor.encoder.width
    return ActorBatch(
        torch.randn(B, *shape),
        torch.randn(B, 14),
        *prompts(),
        actions=torch.randn(B, H, 14),
        action_mask=torch.tensor([1.0, 1, 0, 0]),
        local_features=torch.randn(B, *shape),
        local_mask=torch.tensor([1.0, 0, 1, 0]),
        relative_features=torch.randn(B, 4, *shape),
        relative_weight=torch.tensor([1, 0.5, 0.5, 0]).expand(B, -1),
    )


def gradients(actor, batch, term):
    actor.zero_grad()
    torch.manual_seed(1)
    getattr(actor.losses(batch), term).backward()
    return {name: p.grad.clone() for name, p in actor.named_parameters() if p.grad is not None and p.grad.any()}


@pytest.mark.parametrize(
    ("term", "own"),
    [("flow", {"decoder"}), ("local", {"local_head"}), ("relative", {"relative_head", "horizon_embeddings"})],
)
def test_each_loss_reaches_the_adapters_and_its_own_parts_only(actor, batch, term, own):
    reached = gradients(actor, batch, term)
    assert {name.split(".")[0] for name in reached} == {"projector", "backbone"} | own
    assert all("lora_" in name for name in reached if name.startswith("backbone"))


def test_what_lies_under_a_mask_changes_no_gradient(actor, batch):
    def scrambled(values, mask):
        return torch.where(mask.reshape(mask.shape + (1,) * (values.ndim - mask.ndim)) > 0, values, 50 * values + 3)

    other = replace(
        batch,
        actions=scrambled(batch.actions, batch.action_mask),
        local_features=scrambled(batch.local_features, batch.local_mask),
        relative_features=scrambled(batch.relative_features, batch.relative_weight),
    )
    torch.testing.assert_close(gradients(actor, other, "total"), gradients(actor, batch, "total"))


def test_future_frames_do_not_reach_the_action_loss(actor, batch):
    other = replace(batch, local_features=-batch.local_features, relative_features=-batch.relative_features)
    torch.testing.assert_close(gradients(actor, other, "flow"), gradients(actor, batch, "flow"))


@pytest.mark.parametrize("prompt", [(TEXTS[1], Condition.POSITIVE), (TEXTS[0], Condition.NEGATIVE)])
def test_words_and_condition_reach_the_placeholders_but_not_the_visual_states(actor, batch, prompt):
    visual, memory = actor.represent(batch.features, *prompts())
    other_visual, other_memory = actor.represent(batch.features, *prompts(*prompt))
    torch.testing.assert_close(visual, other_visual)
    assert (memory - other_memory).abs().max() > 1e-3


def test_padding_changes_nothing(actor, batch):
    token_ids, index = prompts(condition=Condition.NULL)
    bare = token_ids[:, : index.max() + 1]
    assert bare.shape[1] < token_ids.shape[1]
    torch.testing.assert_close(*(actor.represent(batch.features, ids, index) for ids in (token_ids, bare)))


def test_the_decoder_learns_to_sample_both_of_two_modes(actor):
    torch.manual_seed(0)
    decoder, memory, state = actor.decoder, torch.zeros(32, 1, PRESET.language.width), torch.zeros(32, 14)
    modes = torch.tensor([-1.0, 1]).repeat(16)[:, None, None].expand(-1, H, 14)
    optimiser = Optimiser(decoder, PRESET.base.model_copy(update={"steps": 200}))
    for step in range(200):
        optimiser.update(decoder.squared_error(modes, memory, state).mean(), step)
    means = decoder.sample(torch.randn(32, H, 14), memory, state).mean((1, 2))
    assert (means > 0.5).sum() >= 6
    assert (means < -0.5).sum() >= 6
