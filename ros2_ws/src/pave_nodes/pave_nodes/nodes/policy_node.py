"""The policy node: answers each chunk request from a fresh observation."""

from __future__ import annotations

import time
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node

from pave_control.execution.chunking import Chunking
from pave_core.episode import Execution, word
from pave_core.errors import InvalidFrameError, PaveError
from pave_core.messages.values import Chunk, ChunkRequest
from pave_core.observation import Observation, Observer
from pave_core.policies.finding import find_policy
from pave_core.policies.protocol import (
    LoadedPolicy,
    LoadOptions,
    PolicyCard,
    PolicySource,
    chunk_timeout_s,
    load_exactly,
)
from pave_core.runtimes import AUTO
from pave_core.runtimes.build_progress import CANCELLED
from pave_core.runtimes.precisions import PRECISION_HELP, Precisions
from pave_msgs.srv import CheckPolicy, LoadBundle
from pave_nodes.ros import graph, parameters, running, timing
from pave_nodes.ros.heartbeat import Heartbeat
from pave_nodes.ros.polling import NewestMessages

PATIENCE_NS = 200_000_000
"""How long a request waits for a valid observation. One late or truncated message is no reason to stop."""
_LONGEST_DISGUISE_S = 30
"""The longest that a blind load is padded to. A load that builds engines takes minutes, but only once."""
_NO_BUNDLE = "no bundle is loaded; call load_bundle"


class _Loaded(NamedTuple):
    policy: LoadedPolicy
    card: PolicyCard
    chunking: Chunking


class PolicyNode:
    """Loads a policy and answers chunk requests. Both run on a second thread, so that the heartbeat goes on.

    The heartbeat carries a fault that blocks arming until the first bundle is warm and verified. If that bundle is
    refused, the fault stays until another is loaded.
    """

    def __init__(self, node: Node) -> None:
        self._node = node
        self._setup = parameters.setup(node)
        self._clocks = timing.clocks(node)
        bundle = parameters.text(node, "bundle", "", "a bundle, a policy file or ws://HOST:PORT; load_bundle swaps it")
        runtime = parameters.text(node, "runtime", AUTO, "tensorrt or onnx; auto is tensorrt on a GPU")
        precision = parameters.text(node, "precision", AUTO, f"{PRECISION_HELP}; auto is bf16 on a GPU")
        self._options = LoadOptions(
            runtime=runtime,
            precision=None if precision == AUTO else precision,
            timeout_s=chunk_timeout_s(self._setup.profile),
        )
        Precisions(self._options.precision)  # A misspelt one is refused at the start, and not at the first bundle.
        execution = parameters.text(node, "execution", AUTO, "real_time or wait; auto is real_time if it was trained")
        self._execution = word(Execution, "execution", execution)
        self._committed = int(parameters.number(node, "committed", 0, "actions that run during inference; 0: usual", 0))
        self._executed = int(parameters.number(node, "executed", 0, "actions between two requests; 0: usual", 0))
        self._delay_s = parameters.number(node, "inference_delay_ms", 0, "added to each inference, for trials", 0) / 1e3
        self._rng = np.random.default_rng(int(parameters.number(node, "seed", 0, "of the flow's noise", 0)))
        self._publisher = graph.RecordPublisher(node, Chunk)
        self._loaded: _Loaded | None = None
        self._fault = f"it is still loading {bundle}" if bundle else ""
        self._worker = ThreadPoolExecutor(1)
        self._waiter = timing.Waiter(node)
        self._work: Future[Any] | None = None
        self._blind_loads_s: dict[str, float] = {}
        if bundle:
            self._suited(find_policy(bundle), bundle)
            self._worker.submit(self._load, bundle)
        self._observer = Observer(self._setup.profile)
        self._waiting: tuple[ChunkRequest, int] | None = None
        self._retry = timing.steady_timer(node, 0.005, self._answer)
        self._retry.cancel()
        self._robot = NewestMessages(node, self._setup.profile.observation_topics, self._observer.add)
        graph.subscribe_records(node, ChunkRequest, self._on_request)
        node.create_service(CheckPolicy, graph.CHECK_POLICY_SERVICE, self._on_check)
        node.create_service(
            LoadBundle, graph.LOAD_POLICY_SERVICE, self._on_load, callback_group=ReentrantCallbackGroup()
        )
        self._heartbeat = Heartbeat(node, "policy", self._setup, self._status, self._figures)

    def close(self) -> None:
        """Tell the controller at once that this node is gone, and cancel any work.

        Nothing here needs saving, so a hung inference or load is not waited out.
        """
        running.end_soon()
        self._heartbeat.farewell()
        CANCELLED.set()
        self._worker.shutdown(cancel_futures=True)

    def _status(self) -> dict[str, object]:
        loaded = self._loaded
        if loaded is None:
            return {"fault": self._fault}
        policy, card, chunking = loaded
        limit_ns = round(chunking.max_latency_ms(policy.interface) * 1e6)
        bundle = {"policy_id": policy.id, "policy_round": card.round}
        return {**bundle, "max_latency_ns": limit_ns, "fault": self._fault}

    def _figures(self) -> dict[str, object]:
        loaded = self._loaded
        if loaded is None:
            return {}
        return {"runtime": loaded.policy.description, "execution": loaded.chunking.execution}

    def _suited(self, source: PolicySource, path: str) -> tuple[PolicyCard, Chunking]:
        """Return a policy's card and chunking.

        Raise `PaveError` for whatever can be refused before the weights are read.
        """
        card = source.describe(self._setup.profile)
        card.check_platform(self._setup.platform, path)
        try:
            return card, Chunking.choose(card.interface, self._execution, self._committed, self._executed)
        except PaveError as error:
            raise PaveError(f"{path}: {error}") from None

    def _load(self, path: str, blind: bool = False) -> str:
        """Replace the policy with the one at `path`. Return the reason for a refusal, or an empty string.

        A `blind` load does not log which policy was loaded.
        """
        logger = self._node.get_logger()
        try:
            source = find_policy(path)
            card, chunking = self._suited(source, path)
            policy = load_exactly(source, card.policy_id, self._setup.profile, self._options)
        except Exception as error:  # Whatever a runtime raises is a refusal with a cause, not a silent thread.
            refusal = str(error) if isinstance(error, PaveError) else f"{path}: {error!r}"
            logger.error(f"refused: {refusal}")
            if self._fault and self._loaded is None:  # A node that started with no bundle lets demonstrations go on.
                self._fault = refusal
            return refusal
        earlier = self._loaded
        self._loaded = _Loaded(policy, card, chunking)
        self._fault = ""
        if earlier:
            earlier.policy.close()
        if not blind:
            logger.info(
                f"loaded {policy.id} into {policy.description}. {policy.verification}. "
                f"Execution: {chunking.execution}, {chunking.executed} actions a chunk"
            )
        return ""

    async def _on_load(self, request: LoadBundle.Request, _: LoadBundle.Response) -> LoadBundle.Response:
        started_s = time.monotonic()
        self._work = loading = self._worker.submit(self._load, request.path, request.blind)
        await self._waiter.until(loading.done, float("inf"))
        refusal = loading.result()
        if refusal or self._loaded is None:
            return LoadBundle.Response(message=refusal)
        policy_id = self._loaded.policy.id
        self._heartbeat.beat()
        if request.blind:
            await self._disguise(request.path, time.monotonic() - started_s)
        return LoadBundle.Response(success=True, policy_id=policy_id)

    async def _disguise(self, path: str, took_s: float) -> None:
        """Pad a blind load to the duration of the slowest one so far, so that its time does not reveal the policy.

        A server is ready at once, while a bundle takes seconds.
        """
        self._blind_loads_s[path] = min(took_s, _LONGEST_DISGUISE_S)
        await self._waiter.until(lambda: False, max(self._blind_loads_s.values()) - took_s)

    def _on_check(self, request: CheckPolicy.Request, _response: CheckPolicy.Response) -> CheckPolicy.Response:
        loaded = self._loaded
        if loaded is None:
            return CheckPolicy.Response(message=self._fault or _NO_BUNDLE)
        policy, _, chunking = loaded
        try:
            policy.prompt(request.instruction)
            mismatch = policy.interface.posture_mismatch(request.task, self._setup.profile.task(request.task))
        except PaveError as error:
            mismatch = str(error)
        return CheckPolicy.Response(success=not mismatch, message=mismatch, policy_id=policy.id, **chunking._asdict())

    def _on_request(self, request: ChunkRequest) -> None:
        self._waiting = request, self._clocks.steady()
        self._retry.reset()
        self._answer()

    def _answer(self) -> None:
        if self._waiting is None or (self._work is not None and not self._work.done()):
            return
        (request, received_ns) = self._waiting
        now_ns = self._robot.poll()
        loaded = self._loaded
        policy = loaded.policy if loaded else None
        try:
            if loaded is None:
                raise PaveError(self._fault or _NO_BUNDLE)
            self._work = self._worker.submit(self._infer, loaded, request, self._observer.at(now_ns), now_ns)
        except PaveError as error:
            if isinstance(error, InvalidFrameError) and self._clocks.steady() - received_ns < PATIENCE_NS:
                return
            self._publisher.publish(request.refuse(policy.id if policy else "", now_ns, str(error)))
        self._waiting = None
        self._retry.cancel()

    def _infer(self, loaded: _Loaded, request: ChunkRequest, observation: Observation, observed_ns: int) -> None:
        started_ns = time.monotonic_ns()
        policy = loaded.policy
        instruction = request.instruction
        rng = self._rng
        try:
            if not request.episode_id:  # A probe must not use up the episodes' noise.
                instruction = loaded.card.probe_instruction
                rng = np.random.default_rng(0)
            actions = policy.act(observation, instruction, rng, committed=request.committed)
            self._fault = ""
            time.sleep(self._delay_s)
            chunk = request.answer(policy.id, observed_ns, observation, actions, time.monotonic_ns() - started_ns)
        except Exception as error:  # Whatever a runtime raises is a stop with a cause, not a silent thread.
            chunk = request.refuse(policy.id, observed_ns, str(error) or type(error).__name__)
            if not request.episode_id and not isinstance(error, InvalidFrameError):  # Such as a lost GPU or server.
                self._fault = f"it cannot compute a chunk: {chunk.error}"
        self._publisher.publish(chunk)


def main() -> None:
    """Run the node."""
    running.run("pave_policy", PolicyNode)
