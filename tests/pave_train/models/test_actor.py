from dataclasses import replace

import peft
import pytest
import torch

from pave_core.episode import Condition
from pave_train.models.actor import Actor, ActorBatch, Totals
from pave_train.models.adapters import FastLora, kept
from pave_train.models.encoders import token_shape
from pave_train.models.layers import cosine_distance
from pave_train.models.vocabulary import make_tokenizer
from pave_train.presets import load_preset

TINY = load_preset("tiny")
VIT = "{kind: vjepa2.1, weights: random, image_size_px: 32, width: 24, layers: 1, heads: 2, mlp_width: 8}"
TRANSFORMER = "{kind: transformer, width: 64, layers: 2, heads: 4, mlp_width: 192, state_width: 96, queries: 1}"
LITERAL = (
    "{output: velocity, relative: false, conditioned: false, flow_times: continuous, huber: 0, reads_visual: false}"
)
LIKE_THE_PAPER = TINY.changed(
    [f"encoder={VIT}", f"decoder={TRANSFORMER}", f"decoder={LITERAL}", "language={lora_dropout: 0.1, lora_rank: 4}"]
).changed(["modulated=false"])
TEXTS = ["put the red block down", "put the blue block down"]
TOKENIZER, PROMPT = make_tokenizer(TINY.language, TEXTS)
B, H = 4, TINY.masks.horizon


def prompts(text=TEXTS[0], condition=Condition.POSITIVE):
    return [torch.from_numpy(part).expand(B, -1) for part in PROMPT.encode(TOKENIZER, text, condition)]


@pytest.fixture(params=[TINY, LIKE_THE_PAPER], ids=["tiny", "like the paper"])
def preset(request):
    return request.param


@pytest.fixture
def actor(preset):
    torch.manual_seed(0)
    actor = Actor(preset, 3, 14, 14, TOKENIZER.get_vocab_size())
    actor.projector.requires_grad_(False)
    for name, parameter in actor.named_parameters():
        if "lora_B" in name:  # At its initial zero, no gradient would reach lora_A.
            torch.nn.init.normal_(parameter, std=0.02)
    return actor


@pytest.fixture
def batch(preset):
    tokens, width = token_shape(preset.encoder, 3)
    pair_width = width if preset.encoder.encodes_pairs else 2 * width
    return ActorBatch(
        torch.randn(B, tokens, width),
        torch.randn(B, 14),
        *prompts(),
        actions=torch.randn(B, H, 14),
        action_mask=torch.tensor([1.0, 1, 0, 0]),
        step_mask=torch.ones(B, H, dtype=torch.bool),
        condition=torch.tensor([0, 1, 2, 0]),
        noise=torch.randn(B, H, 14),
        time_draw=torch.rand(B),
        committed=torch.arange(H) < torch.tensor([[3], [0], [4], [1]]),
        local_target=torch.randn(B, tokens, pair_width),
        local_mask=torch.tensor([1.0, 0, 1, 0]),
        relative_target=torch.randn(B, 4, tokens, pair_width),
        relative_weight=torch.tensor([1, 0.5, 0.5, 0]).expand(B, -1),
        totals=Totals(2, 2, 8),
    )


def gradients(actor, batch, term):
    actor.zero_grad()
    torch.manual_seed(1)
    getattr(actor(batch)[0], term).backward()
    return {name: p.grad.clone() for name, p in actor.named_parameters() if p.grad is not None and p.grad.any()}


@pytest.mark.parametrize(
    ("term", "own"),
    [("flow", ("decoder",)), ("local", ("local_head",)), ("relative", ("relative_head", "horizon_embeddings"))],
)
def test_each_loss_reaches_exactly_the_parameters_of_the_papers_ledger(actor, batch, term, own):
    names = [name for name, _ in actor.named_parameters() if "state_to_action" not in name]
    expected = {name for name in names if name.startswith(own) or ".lora_" in name}
    # A softmax does not notice what is added to all of its keys, so their bias gets only rounding errors.
    unfelt = {name for name in names if name.endswith(".key.bias")}
    assert gradients(actor, batch, term).keys() - unfelt == expected - unfelt


def test_the_predictive_losses_are_equations_3_and_6(actor, batch, preset):
    losses = actor.eval()(batch)[0]
    visual = actor.represent(batch.features, *prompts())[0]
    local = 1 - torch.cosine_similarity(actor.local_head(visual), batch.local_target, -1).mean(1)
    assert losses.local.item() == pytest.approx((local[0] + local[2]).item() / 2, abs=1e-6)
    relative = [
        weight * (1 - torch.cosine_similarity(actor.relative_head(visual + e), batch.relative_target[:, j], -1)).mean()
        for j, (weight, e) in enumerate(zip([1, 0.5, 0.5, 0], actor.horizon_embeddings, strict=True))
    ]
    assert losses.relative.item() == pytest.approx(sum(relative).item() / 2, abs=1e-6)
    assert losses.total.item() == pytest.approx((losses.flow + losses.local / 2 + losses.relative / 2).item())


def test_what_lies_under_a_mask_changes_no_gradient(actor, batch):
    def scrambled(values, mask):
        return torch.where(mask.reshape(mask.shape + (1,) * (values.ndim - mask.ndim)) > 0, values, 50 * values + 3)

    other = replace(
        batch,
        actions=scrambled(batch.actions, batch.action_mask),
        local_target=scrambled(batch.local_target, batch.local_mask),
        relative_target=scrambled(batch.relative_target, batch.relative_weight),
    )
    torch.testing.assert_close(gradients(actor, other, "total"), gradients(actor, batch, "total"))


def test_future_frames_change_no_velocity(actor, batch):
    velocities = []
    actor.eval().decoder.register_forward_hook(lambda _, __, velocity: velocities.append(velocity))
    other = replace(batch, local_target=-batch.local_target, relative_target=-batch.relative_target)
    losses = [actor(each)[0] for each in (batch, other)]
    assert torch.equal(*velocities)
    assert losses[0].local != losses[1].local


@pytest.mark.parametrize("prompt", [(TEXTS[1], Condition.POSITIVE), (TEXTS[0], Condition.NEGATIVE)])
@pytest.mark.parametrize("preset", [TINY.changed(["modulated=false"]), LIKE_THE_PAPER])
def test_words_and_condition_reach_the_placeholders_but_not_the_visual_states(actor, batch, prompt):
    visual, memory = actor.eval().represent(batch.features, *prompts())
    other_visual, other_memory = actor.represent(batch.features, *prompts(*prompt))
    torch.testing.assert_close(visual, other_visual)
    assert (memory - other_memory).abs().max() > 1e-3


@pytest.mark.parametrize("preset", [TINY])
def test_modulated_visual_states_depend_on_the_words_and_on_their_order(actor, batch):
    token_ids, index = prompts()
    swapped = token_ids[:, [0, 2, 1, *range(3, token_ids.shape[1])]]
    visual = actor.eval().represent(batch.features, token_ids, index)[0]
    for other in (prompts(TEXTS[1]), (swapped, index)):
        assert (actor.represent(batch.features, *other)[0] - visual).abs().max() > 1e-2


def test_padding_changes_nothing(actor, batch):
    token_ids, index = prompts(condition=Condition.NULL)
    bare = actor.eval().represent(batch.features, token_ids[:, : index.max() + 1], index)
    padded = torch.cat([token_ids, torch.randint(TOKENIZER.get_vocab_size(), (B, 5))], 1)
    torch.testing.assert_close(actor.represent(batch.features, padded, index), bare, atol=1e-4, rtol=0)


def test_checkpointing_keeps_the_gradients_and_its_selective_form_repeats_no_product(actor, batch, preset):
    found, products = {}, {}
    for mode in ("none", "selective", "full"):
        actor.backbone.checkpointing = mode
        with torch.profiler.profile() as profile:
            found[mode] = gradients(actor, batch, "total")
        products[mode] = sum(event.name == "aten::addmm_" for event in profile.events())
        torch.testing.assert_close(found[mode], found["none"])
    assert products["selective"] < products["full"]
    assert products["none"] == (0 if preset is TINY else products["selective"])  # Its small layers are then merged.


def test_the_fast_adapters_give_the_gradients_of_pefts_under_the_same_dropout(actor, batch, monkeypatch):
    fast = gradients(actor, batch, "total")
    for module in actor.modules():
        if isinstance(module, FastLora):
            module.__class__ = peft.tuners.lora.Linear
            if isinstance(dropout := module.lora_dropout["default"], torch.nn.Dropout):
                monkeypatch.setattr(dropout, "forward", lambda x: x * kept(x, 0.1) / 0.9)
    torch.testing.assert_close(fast, gradients(actor, batch, "total"))


def test_the_adapters_dropout_keeps_its_share():
    torch.manual_seed(0)
    assert kept(torch.ones(999, 101), 0.1).float().mean().item() == pytest.approx(0.9, abs=0.005)


def test_the_cosine_distance_has_the_gradient_of_pytorchs():
    predicted, target, weights = torch.randn(5, 7, requires_grad=True), torch.randn(5, 7), torch.randn(5)
    ours, theirs = cosine_distance(predicted, target), 1 - torch.cosine_similarity(predicted, target)
    torch.testing.assert_close(*((each, *torch.autograd.grad(each @ weights, predicted)) for each in (ours, theirs)))
