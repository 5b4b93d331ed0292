"""The flow around each kind of network: its modes, masks, committed actions and guidance."""

import pytest
import torch

from pave_core.bundle.manifest import guidance_weights
from pave_train.compute.optimiser import Optimiser
from pave_train.models.decoders import make_decoder
from pave_train.models.decoders.flow import Context, Sizes
from pave_train.presets import load_preset

TINY = load_preset("tiny")
H, A = 10, 14
TRANSFORMER = "decoder={kind: transformer, width: 64, layers: 2, heads: 4, mlp_width: 192, state_width: 96, queries: 1}"
ABSOLUTE = "decoder={relative: false, conditioned: false, flow_times: continuous, huber: 0}"
KINDS = {
    "residual": [],
    "transformer of actions": [TRANSFORMER, ABSOLUTE, "decoder.noise_skew=4"],
    "transformer of velocities": [TRANSFORMER, ABSOLUTE, "decoder.output=velocity"],
}
POSITIVE, NEGATIVE = 0, 1


def decoder_of(*changes):
    torch.manual_seed(0)
    return make_decoder(TINY.changed(changes).decoder, Sizes(1, 8, A, A, H))


@pytest.fixture(params=KINDS)
def decoder(request):
    return decoder_of(*KINDS[request.param])


def context(state, **others):
    return Context(torch.ones(len(state), 1, 8), state, **others)


def train(decoder, steps, draw):
    """`draw` gives a batch's chunks and context."""
    optimiser = Optimiser(decoder, TINY.base.model_copy(update={"steps": steps}))
    for step in range(steps):
        chunks, given = draw()
        known = torch.ones(len(chunks), H, dtype=torch.bool)
        decoder.error(chunks, known, torch.randn_like(chunks), torch.rand(len(chunks)), given).mean().backward()
        optimiser.step(step)


@pytest.mark.parametrize("kind", KINDS)
def test_it_learns_to_sample_both_of_two_modes(kind):
    """No training sample falls between two modes so far apart, so each training divides the noise in its own way."""
    modes = torch.tensor([-1.0, 1]).repeat(16)[:, None, None].expand(-1, H, A)
    shares = []
    for seed in range(3):
        decoder = decoder_of(*KINDS[kind])
        torch.manual_seed(seed)
        train(decoder, 200, lambda: (modes, context(torch.zeros(32, A))))
        with torch.no_grad():
            means = decoder.sample(torch.randn(512, H, A), context(torch.zeros(512, A))).mean((1, 2))
        shares.append(torch.stack([means > 0.5, means < -0.5]).float().mean(1))
    assert (torch.stack(shares) > 0).all()
    assert (torch.stack(shares).mean(0) >= 6 / 32).all()


@pytest.mark.parametrize(("relative", "decided"), [("true", (0.8, 1)), ("false", (0, 0.6))])
def test_only_relative_actions_keep_two_ways_on_that_are_small_beside_the_poses(relative, decided):
    decoder = decoder_of(f"decoder.relative={relative}")
    way = 0.06

    def draw(count=32):
        poses = torch.randn(count, A)
        sides = 2 * torch.randint(2, (count, 1, 1)) - 1
        return poses[:, None] + way * sides * (torch.arange(H) > 0)[:, None], context(poses)

    chunks, given = draw(999)
    decoder.fit_start(given.state, chunks)
    train(decoder, 200, draw)
    given = draw(200)[1]
    moved = (decoder.sample(torch.randn(200, H, A), given) - given.state[:, None])[:, 1:].mean((1, 2))
    assert decided[0] <= (moved.abs() > way / 2).float().mean() <= decided[1]


def test_committed_actions_enter_clean_get_no_loss_and_with_none_it_is_the_plain_model(decoder):
    actions, noise = torch.randn(2, 4, H, A)
    state, draw, known = torch.randn(4, A), torch.rand(4), torch.ones(4, H, dtype=torch.bool)
    committed = torch.arange(H) < torch.tensor([[3], [0], [4], [1]])
    rows = committed[..., None]

    def error(actions=actions, noise=noise, committed=committed):
        return decoder.error(actions, known, noise, draw, context(state, committed=committed))

    torch.testing.assert_close(error(noise=noise + 9 * rows), error())
    assert (error(actions=actions + rows) != error()).tolist() == [True, False, True, True]
    torch.testing.assert_close(error(committed=committed & False), error(committed=None))

    def sampled(prefix):
        return decoder.sample(noise, context(state, committed=committed), prefix)

    assert torch.equal(sampled(actions)[committed], actions[committed])
    assert torch.equal(sampled(actions * rows), sampled(actions))


def test_the_loss_is_the_mean_over_the_known_rows_alone(decoder):
    actions, noise = torch.randn(2, 1, H, A)
    given, draw = context(torch.randn(1, A)), torch.rand(1)

    def error(known):
        return decoder.error(actions, known[None], noise, draw, given)

    by_row = torch.cat([error(torch.arange(H) == row) for row in range(H)])
    torch.testing.assert_close(error(torch.arange(H) < 3), by_row[:3].mean(0, keepdim=True))


@pytest.mark.parametrize("kind", ["residual", "transformer of actions"])
def test_a_short_prefix_far_from_the_mean_is_continued_flat(kind):
    """The rows that pad the prefix pull nothing toward zero."""
    decoder = decoder_of(*KINDS[kind])
    poses = torch.randn(99, A)
    decoder.fit_start(poses, poses[:, None].expand(-1, H, -1))

    def draw():
        poses = 3 * torch.randn(32, A)
        return poses[:, None].expand(-1, H, -1), context(poses, committed=torch.arange(H) < torch.randint(5, (32, 1)))

    train(decoder, 60, draw)
    first = (torch.arange(H) < 1).expand(32, -1)
    given = context(torch.full((32, A), 3.0), committed=first)
    assert (decoder.sample(torch.randn(32, H, A), given, 3.0 * first[..., None]) - 3).abs().max() < 0.15


@pytest.mark.parametrize("changes", [[], [TRANSFORMER, "decoder.output=velocity"]], ids=["residual", "transformer"])
def test_the_condition_moves_the_chunk_and_guidance_leans_past_the_positive(changes):
    decoder = decoder_of(*changes)
    state = torch.zeros(64, A)

    def draw():
        condition = torch.randint(2, (64,))
        speeds = torch.where(condition == POSITIVE, 0.5, -0.5) + 0.5 * torch.randn(64)
        return speeds[:, None, None].expand(-1, H, A), context(state, condition=condition)

    train(decoder, 150, draw)
    noise = torch.randn(64, H, A)

    def sampled(weight):
        return decoder.sample(noise, context(state), guidance=torch.tensor(guidance_weights(weight)).expand(64, -1))

    positive = decoder.sample(noise, context(state, condition=torch.full((64,), POSITIVE)))
    torch.testing.assert_close(sampled(1), positive, atol=1e-5, rtol=0)
    assert sampled(0).mean() < -0.25
    assert sampled(1).mean() > 0.25
    assert sampled(2).mean() > sampled(1).mean() + 0.15
