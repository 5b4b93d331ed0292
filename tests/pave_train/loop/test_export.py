import numpy as np
import pytest
import torch

from pave_core.bundle.manifest import read_manifest
from pave_core.episode import Condition
from pave_core.errors import PaveError
from pave_core.io.files import write_json
from pave_core.observation import Observation
from pave_core.policy import Policy
from pave_train.export.actor import export_round
from pave_train.features.store import item
from pave_train.models.decoders.flow import Context
from pave_train.training.checkpoint import load_actor
from pave_train.training.samples.batches import Batches


def test_the_bundle_acts_as_the_trained_actor_does_on_its_training_features(demo):
    """The two sides share no step after the JPEG bytes, and the frame is none of the bundle's references."""
    checkpoint, episode, t = load_actor(demo.round(1).actor), demo.training_episodes(1)[1][-1], 7
    actor, interface = checkpoint.actor, checkpoint.record.interface
    cached = Batches(checkpoint.record.preset, interface.cameras, [episode], demo.features).frames
    frame = item(0, *np.array([[t], [t]]))
    assert cached.holds(frame).all()
    state = torch.tensor(interface.state_normaliser.bounded(episode.state[t])[0]).float()[None]
    noise = torch.tensor(np.random.default_rng(5).standard_normal((1, 10, 14))).float()

    def trained(condition):
        prompt = interface.prompt.encode(
            checkpoint.tokenizer, episode.facts.instruction, interface.in_prompt(condition)
        )
        memory = actor.represent(cached[frame], *(torch.from_numpy(part)[None] for part in prompt))[1]
        guidance = torch.tensor([interface.condition_weights(condition)])
        return actor.decoder.sample(noise, Context(memory, state), guidance=guidance)[0].detach().numpy()

    images = {camera: episode.image_bytes(camera, t) for camera in reversed(interface.cameras)}
    observation = Observation(images, episode.joints[t], episode.posture[t], episode.state[t], ())
    served = Policy(demo.round(1).bundle).act(observation, episode.facts.instruction, np.random.default_rng(5))
    served = interface.action_normaliser.normalise(served)
    assert served == pytest.approx(trained(Condition.POSITIVE), abs=1e-4)
    assert served != pytest.approx(trained(Condition.NEGATIVE), abs=1e-4)


def test_a_bundle_from_before_the_stages_is_refused_and_then_exported_anew(copy):
    manifest = copy.round(1).bundle / "bundle.json"
    write_json(manifest, read_manifest(manifest.parent).model_copy(update={"format_version": 1}))
    with pytest.raises(PaveError, match="`pave export` writes it anew"):
        Policy(copy.round(1).bundle)
    assert [len(case.committed) for case in Policy(export_round(copy, 1)).reference] == [0, 1, 2, 4, 0, 0]
