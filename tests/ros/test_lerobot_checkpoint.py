"""LeRobot's trainer makes an ACT checkpoint from a mix, and `pave serve` puts it behind the real nodes."""

import os
import subprocess

import pytest

from pave_core.episode import Platform
from pave_core.errors import PaveError
from pave_core.policies.finding import find_policy
from pave_core.profile import load_profile

LEROBOT = os.environ.get("PAVE_TEST_LEROBOT")
SMALL_ACT = {
    "type": "act",
    "chunk_size": 20,
    "n_action_steps": 10,
    "dim_model": 64,
    "dim_feedforward": 128,
    "n_encoder_layers": 1,
    "n_vae_encoder_layers": 1,
    "pretrained_backbone_weights": "null",
    "push_to_hub": "false",
}


@pytest.mark.skipif(not LEROBOT, reason="opt-in: make test-lerobot")
def test_an_act_checkpoint_drives_the_twin_through_the_nodes(stack, serve, crawl, tmp_path):
    work = tmp_path / "work"
    stack.on_workstation("collect", work, "--demonstrations", 1)
    stack.on_workstation("convert", work / "bags", "--out", work / "dataset")
    stack.on_workstation("dataset", "mix", work, "--round", 0, "--out", work / "mix")
    options = [f"--policy.{name}={value}" for name, value in SMALL_ACT.items()]
    options += ["--dataset.repo_id=local/mix", f"--dataset.root={work / 'mix'}", f"--output_dir={work / 'act'}"]
    options += ["--steps=2", "--batch_size=2", "--num_workers=0", "--trackio.enable=false"]
    clean = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "LD_LIBRARY_PATH")}
    subprocess.run([LEROBOT, "-m", "lerobot.scripts.lerobot_train", *options], env=clean, check=True, timeout=600)

    server = serve("serve", work / "act/checkpoints/last", "--python", LEROBOT, PAVE_LOGS=str(tmp_path))
    card = find_policy(server.url).describe(load_profile("s1_demo"))
    assert card.policy_id.startswith("act-")
    with pytest.raises(PaveError, match="trained only on the twin"):
        card.check_platform(Platform.HARDWARE, server.url)
    with pytest.raises(PaveError, match="trained at 10 Hz"):
        find_policy(server.url).describe(load_profile("s1"))

    # On a busy CPU, ACT may take longer than the usual committed actions last.
    policy = tmp_path / "act.yaml"
    policy.write_text(f"address: {server.url}\nmax_delay: 10\n")
    client = stack.launch(policy, limits=crawl)
    episode_id = stack.begin()
    stack.moves()
    client.wait("the third chunk", lambda: client.step.episode_id == episode_id and client.step.chunk_id >= 3)
    client.call("end_episode", outcome="failure")
    stack.closed_bags(1)
    assert [entry.cause for entry in stack.log() if entry.kind == "stop"] == []
    stack.interrupt()
    server.end()
    episode = stack.convert()[episode_id]
    assert episode.facts["policy_id"].rpartition("-")[0] == card.policy_id.rpartition("-")[0]
    assert all(episode.valid)
