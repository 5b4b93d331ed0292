import numpy as np
import onnx
import pytest
import tensorrt_rtx as trt
import torch

from pave_core.episode import Condition
from pave_core.observation import Observation
from pave_core.policy import Policy
from pave_train.features.store import item
from pave_train.training.batches import Batches
from pave_train.training.checkpoint import load_actor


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
        prompt = interface.prompt.encode(checkpoint.tokenizer, episode.facts.instruction, condition)
        memory = actor.represent(cached[frame], *(torch.from_numpy(part)[None] for part in prompt))[1]
        return actor.decoder.sample(noise, memory, state)[0].detach().numpy()

    images = {camera: episode.image_bytes(camera, t) for camera in reversed(interface.cameras)}
    observation = Observation(images, episode.joints[t], episode.posture[t], episode.state[t], ())
    served = Policy(demo.round(1).bundle).act(observation, episode.facts.instruction, np.random.default_rng(5))
    served = interface.action_normaliser.normalise(served)
    assert served == pytest.approx(trained(Condition.POSITIVE), abs=1e-4)
    assert served != pytest.approx(trained(Condition.NEGATIVE), abs=1e-4)


def test_the_graph_holds_no_predictive_head_and_no_adapter(demo):
    graph = onnx.load(demo.round(1).bundle / "actor.onnx").graph
    names = " ".join(weight.name for weight in graph.initializer)
    assert "decoder" in names
    assert not any(word in names for word in ("local_head", "relative_head", "horizon_embeddings", "lora_"))


def test_tensorrt_builds_an_engine_from_the_bundle(demo):
    """Building needs no GPU. Running the engine does, and is not tested."""
    logger = trt.Logger(trt.Logger.WARNING)
    builder = trt.Builder(logger)
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, logger)
    parsed = parser.parse_from_file(str(demo.round(1).bundle / "actor.onnx"))
    assert parsed, [str(parser.get_error(i)) for i in range(parser.num_errors)]
    assert tuple(network.get_output(0).shape) == (1, 10, 14)
    engine = builder.build_serialized_network(network, builder.create_builder_config())
    assert engine is not None
    assert engine.nbytes > 100_000
