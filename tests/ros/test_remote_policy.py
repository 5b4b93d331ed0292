"""A policy in another process, behind openpi's protocol, drives the twin through the real nodes."""

import csv
import json
import signal
import time

import numpy as np
from openpi_client import msgpack_numpy
from openpi_client.websocket_client_policy import WebsocketClientPolicy

TOKEN = "a-token-for-the-tablet"
OPENPIS_CODEC = msgpack_numpy.packb, msgpack_numpy.unpackb


def test_a_planned_evaluation_of_pouring_brings_its_task_to_the_twin(stack, foreign_server, free_address, operator_at):
    server = foreign_server(lambda request: {"actions": np.tile(request["observation/state"], (10, 1))})
    folder = stack.folder / "evaluation"
    options = "--sim", "--task", "pouring", "--robot", "s1_demo", "--trials", 1
    stack.on_workstation("protocol", "plan", folder, server.url, *options)
    stack.launch(console=free_address, evaluation=folder, execution="wait", camera_rate_hz=2)
    stack.ready()
    operator = operator_at(f"http://{free_address}/").takes_command().sees("Trial 1: pouring", "advice")
    operator.presses("start").sees("Policy in control").sees("pour the beads", "instruction")
    operator.presses("failure").sees("1 of 5", "count")
    stack.client.wait("the episode's facts", lambda: stack.client.episodes)
    assert [facts.task for facts in stack.client.episodes.values()] == ["pouring"]


def test_a_blind_evaluation_of_a_bundle_against_a_server(
    stack, copy_bundle, serve, crawl, free_address, operator_at, capfd
):
    server = serve("serve", copy_bundle("omega"))
    folder = stack.folder / "evaluation"
    stack.on_workstation("protocol", "plan", folder, copy_bundle("alpha"), server.url, "--sim", "--trials", 1)
    plan = json.loads((folder / "plan.json").read_text())
    del plan["checksum"]
    (folder / "plan.json").write_text(json.dumps(plan | {"order": plan["order"][:2]}))
    stack.environment["PAVE_TOKEN"] = TOKEN
    stack.launch(limits=crawl, console=free_address, evaluation=folder)
    stack.ready()
    told = []
    operator = operator_at(f"http://{free_address}/?token={TOKEN}")
    operator.page.on("websocket", lambda link: link.on("framereceived", lambda text: told.append(text)))
    operator.page.reload()
    operator.takes_command()
    for done, outcome in enumerate(("success", "failure"), 1):
        operator.presses("start").sees("Policy in control")
        stack.moves()
        operator.presses(outcome).sees(f"{done} of 2", "count")
    operator.sees("Every trial is done", "advice")
    stack.interrupt()

    trials = list(csv.DictReader((folder / "trials.csv").read_text(encoding="utf-8-sig").splitlines()))
    episodes = stack.convert()
    recorded = [episodes[trial["episode"]].facts["policy_id"] for trial in trials]
    assert recorded == [trial["policy_id"] for trial in trials]
    assert sorted(name.partition("-")[0] for name in recorded) == ["alpha", "omega"]
    assert [trial["outcome"] for trial in trials] == ["success", "failure"]
    shown = "".join([*told, *capfd.readouterr()])
    assert "Trial 2" in shown
    assert [secret for secret in ("alpha", "omega", server.url) if secret in shown] == []


def test_a_blind_load_takes_as_long_as_the_slowest_rivals(stack, foreign_server):
    compiling_s = [3]

    def hold_still(request):
        return {"actions": np.tile(request["observation/state"], (10, 1))}

    def compile_once(request):
        time.sleep(compiling_s.pop() if compiling_s else 0)
        return hold_still(request)

    quick = foreign_server(hold_still)
    stack.launch(quick.url)
    client = stack.ready()
    client.call("load_bundle", path=foreign_server(compile_once).url, blind=True)
    started_s = time.monotonic()
    client.call("load_bundle", path=quick.url, blind=True)
    assert time.monotonic() - started_s >= 3


def test_a_server_is_frozen_corrupted_killed_replaced_and_slow(
    stack, bundle, copy_bundle, serve, foreign_server, crawl, free_address
):
    server = serve("serve", bundle, address=free_address)
    client = stack.launch(server.url, limits=crawl | {"inference_timeout_ms": 3000})
    causes = {}

    def stops_for(words, fault):
        episode_id = stack.begin()
        stack.moves(by_rad=0.003)
        fault()
        stop = stack.logged_stop(episode_id, words)
        assert stop.source == "policy"
        stack.rests()
        client.call("reset", caused_by="other")
        causes[episode_id] = stop.cause

    # The policy node gives up a little before the controller, but on a busy computer either may be the first.
    stops_for("within", lambda: server.send_signal(signal.SIGSTOP))
    server.send_signal(signal.SIGCONT)

    # From here to the kill, the answers pass through openpi's own client and codec, where they can be spoilt.
    upstream = WebsocketClientPolicy(server.url)
    relay = foreign_server(upstream.infer, upstream.get_server_metadata(), OPENPIS_CODEC)
    policy_id = client.call("load_bundle", path=relay.url).policy_id
    for words, spoilt in (
        ("not finite", lambda request: {"actions": upstream.infer(request)["actions"] * np.nan}),
        ("the shape (10, 13)", lambda request: {"actions": upstream.infer(request)["actions"][:, 1:]}),
        ("not openpi's MessagePack", lambda request: msgpack_numpy.packb(upstream.infer(request))[:-9]),
    ):
        stops_for(words, lambda spoilt=spoilt: setattr(relay, "infer", spoilt))
        relay.infer = upstream.infer

    assert client.call("load_bundle", path=server.url).policy_id == policy_id
    stops_for("the connection to the server was lost", server.kill)
    serve("serve", copy_bundle("impostor"), address=free_address)
    client.wait("the change to be seen", lambda: "the server has changed" in client.statuses["policy"].fault)
    assert "is now impostor" in client.statuses["policy"].fault

    def slowly(request):
        time.sleep(0.15)
        return {"actions": np.tile(request["observation/state"], (2, 1))}

    # Of two actions, one can be committed, and that lasts 100 ms.
    client.call("load_bundle", path=foreign_server(slowly).url)
    stack.refuses("arm", "p99 latency")

    stack.interrupt()
    episodes = stack.convert()
    for episode_id, cause in causes.items():
        assert episodes[episode_id].facts["policy_id"] == policy_id
        assert episodes[episode_id].facts["outcome"] == "unknown"
        assert cause in episodes[episode_id].facts["reason"]
