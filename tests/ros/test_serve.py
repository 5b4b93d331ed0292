"""`pave serve`, with openpi's own client. That needs numpy 1, which only the robot's environment has."""

from concurrent.futures import ThreadPoolExecutor
from urllib.request import ProxyHandler, build_opener

import msgpack
import numpy as np
import pytest
from openpi_client.action_chunk_broker import ActionChunkBroker
from openpi_client.websocket_client_policy import WebsocketClientPolicy
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from pave_core.observation import Observation
from pave_core.policy import Policy
from pave_core.sensing.images import decode_image


@pytest.fixture
def policy(bundle):
    return Policy(bundle, runtime="onnx")


@pytest.fixture
def aloha(policy):
    """A request as openpi's ALOHA and RoboTwin clients lay it out."""
    case, names = policy.reference[0], ("cam_high", "cam_left_wrist", "cam_right_wrist")
    views = (decode_image(case.images[camera]).transpose(2, 0, 1) for camera in ("head", "left_wrist", "right_wrist"))
    return {"images": dict(zip(names, views, strict=True)), "state": case.state, "prompt": case.instruction, "seed": 5}


def test_clients_get_the_bundles_own_actions_however_they_lay_out_a_request(serve, bundle, policy, aloha):
    case, server = policy.reference[0], serve("serve", bundle, "--prompt", aloha["prompt"])
    observation = Observation(case.images, case.state, np.empty(0), case.state, ())
    expected = policy.act(observation, case.instruction, np.random.default_rng(5))
    flat = {"observation/state": case.state.tolist(), "seed": np.int64(5)}
    requests = [
        aloha,
        flat | {f"observation/{name}": jpeg for name, jpeg in case.images.items()},
        flat | {f"observation.images.{name}": decode_image(jpeg) / 255 for name, jpeg in case.images.items()},
    ]
    with ThreadPoolExecutor() as threads:
        answers = list(threads.map(lambda request: WebsocketClientPolicy(server.url).infer(request), requests))
    for answer in answers:
        assert (answer["actions"], answer["server_timing"]["infer_ms"] > 0) == (pytest.approx(expected, abs=1e-3), True)

    client = WebsocketClientPolicy(server.url)
    assert (client.get_server_metadata()["policy_id"], client.get_server_metadata()["horizon"]) == (policy.id, 10)
    assert np.array_equal(client.infer(aloha | {"committed": expected[3:5]})["actions"][:2], expected[3:5])
    assert not np.array_equal(*(client.infer(aloha | {"seed": None})["actions"] for _ in range(2)))
    broker = ActionChunkBroker(client, 4)
    assert np.array([broker.infer(aloha)["actions"] for _ in range(4)]) == pytest.approx(expected[:4], abs=1e-3)
    server.end()


def test_a_bad_request_is_told_why_and_costs_nothing_more(serve, bundle, aloha):
    server = serve("serve", bundle, "--max-request-mb", 1, "--key", "state=joints")
    client, aloha = WebsocketClientPolicy(server.url), aloha | {"joints": aloha["state"]}
    images = aloha["images"]
    for change, words in (
        ({"joints": np.zeros(8)}, r"state: must be 14 numbers, but is float64 of the shape \(8,\)"),
        ({"joints": np.full(14, np.nan)}, "not finite"),
        ({"committed": [[1], [1, 2]]}, "rows differ"),
        ({"joints": ["a" * 5000, 1]}, "only numbers"),
        ({"images": {}}, "has no head; its keys are state, prompt"),
        ({"head": images["cam_high"]}, "both images/cam_high and head"),
        ({"images": images | {"cam_high": images["cam_high"] * 1.0}}, "floats from 0 to 1"),
        ({"images": images | {"cam_high": images["cam_high"][0]}}, "head: must be RGB"),
        ({"images": images | {"cam_high": b"\xff\xd8\xffcut"}}, "not a whole JPEG"),
        ({"images": images | {"cam_high": images["cam_high"].tolist()}}, "loose values"),
        ({"prompt": "dance"}, "not trained on the word 'dance'"),
        ({"prompt": 4}, "must be text"),
        ({"committed": np.zeros((9, 14))}, "9 actions are committed"),
        ({"a": {"b": {"c": {"d": {"e": {"f": 1}}}}}}, "nested more than"),
    ):
        with pytest.raises(RuntimeError, match=words):
            client.infer(aloha | change)
    with connect(server.url) as raw:
        raw.recv()
        lying = {b"__ndarray__": True, b"data": b"", b"shape": [10**9]}
        for message, words in (
            ("{}", "is text"),
            (b"\xc1", "not openpi's MessagePack"),
            (b"\x91" * 5000, "not openpi's MessagePack"),
            (msgpack.packb([1]), "must be a dictionary"),
            (msgpack.packb({"state": lying | {b"dtype": "<f8"}}), "contradicts its bytes"),
            (msgpack.packb({"state": lying | {b"dtype": "|O"}}), "other than numbers"),
            (msgpack.packb({"state": lying | {b"dtype": "f4,,"}}), "other than numbers"),
        ):
            raw.send(message)
            assert words in raw.recv()
    with pytest.raises(ConnectionClosed, match="limit of 1000000 bytes"):
        WebsocketClientPolicy(server.url).infer(aloha | {"more": np.zeros(125_000)})
    assert client.infer(aloha)["actions"].shape == (10, 14)
    server.end()


def test_a_key_is_demanded_and_web_pages_are_kept_out(serve, bundle, aloha):
    server = serve("serve", bundle, PAVE_TOKEN=(key := "a-key-of-sixteen-letters"))
    assert server.url.startswith("ws://127.0.0.1:")
    for wrong in (None, key[:-1]):
        with pytest.raises(InvalidStatus, match="401"):
            WebsocketClientPolicy(server.url, api_key=wrong)
    with pytest.raises(InvalidStatus, match="403"):
        connect(server.url, origin="http://localhost:1", additional_headers={"Authorization": f"Api-Key {key}"})
    assert build_opener(ProxyHandler({})).open(f"{server.url.replace('ws', 'http')}/healthz").read() == b"OK\n"
    assert len(WebsocketClientPolicy(server.url, api_key=key).infer(aloha)["actions"]) == 10
    server.end()
