"""The `paper` preset in miniature, with weights in the layouts of the real ones, and a toy robot's episodes."""

import shutil

import pytest
import torch
import yaml
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import Gemma2Config, Gemma2ForCausalLM, Qwen2Config, Qwen2ForCausalLM

from pave_core.episode import Kind, Outcome, Platform
from pave_core.profile import Profile
from pave_train.data.convert.conversion import convert
from pave_train.models.vjepa import VJepa, VJepaShape
from pave_train.presets import load_preset
from pave_train.workspace.folders import Workspace

VIT = {"width": 24, "layers": 2, "heads": 2, "mlp_width": 48}
SIZES = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}


def write_tokenizer(folder):
    """One token a byte, and Qwen's control tokens."""
    letters = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({letter: i for i, letter in enumerate(letters)}, []))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    tokenizer.add_special_tokens(["<|im_start|>", "<|im_end|>", "<|endoftext|>"])
    tokenizer.save(str(folder / "tokenizer.json"))


@pytest.fixture(scope="session")
def preset_file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("miniature")
    torch.manual_seed(0)
    encoder = VJepa(VJepaShape(**VIT)).state_dict()
    torch.save({"ema_encoder": {f"module.backbone.{name}": w for name, w in encoder.items()}}, folder / "vjepa.pt")
    qwen = Qwen2Config(vocab_size=280, num_key_value_heads=1, rope_theta=1e6, initializer_range=0.2, **SIZES)
    Qwen2ForCausalLM(qwen).save_pretrained(folder / "qwen")
    gemma = Gemma2Config(vocab_size=280, num_key_value_heads=1, head_dim=8, initializer_range=0.2, **SIZES)
    Gemma2ForCausalLM(gemma).save_pretrained(folder / "gemma")
    write_tokenizer(folder / "qwen"), write_tokenizer(folder / "gemma")
    language = {"weights": str(folder / "qwen"), "tokenizer": str(folder / "qwen"), "placeholder_id": 260}
    language |= {
        "vocabulary": 270,
        "width": 16,
        "layers": 2,
        "heads": 2,
        "kv_heads": 1,
        "mlp_width": 32,
        "lora_rank": 2,
    }
    language |= {
        "template": "<|im_start|>{instruction}<|im_end|>",
        "placeholders": 3,
        "lora_alpha": 4,
        "prompt_length": 48,
    }
    schedule = {"steps": 6, "batch_size": 8, "learning_rate": 0.01, "validations": 2}
    settings = {
        "extends": "paper",
        "name": "miniature",
        "masks": {"horizon": 3, "local_offset": 4},
        "encoder": {"image_size_px": 32, "weights": str(folder / "vjepa.pt"), **VIT},
        "language": language,
        "decoder": {
            "width": 16,
            "layers": 2,
            "heads": 2,
            "mlp_width": 32,
            "state_width": 8,
            "queries": 2,
            "positions": 5,
        },
        "max_delay": 1,
        "prediction": {"hidden_width": 8},
        "validation_share": 0.3,
        "base": schedule,
        "retrain": dict(schedule),
        "compute": {"validation_samples": 4, "micro_batch": 4, "precision": "fp32"},
        "critic": {
            "text": {"weights": str(folder / "gemma"), "width": 16},
            "fusion_widths": [16, 8],
            "head_width": 8,
            "diagnostic_share": 0.2,
            "schedule": dict(schedule),
        },
    }
    (folder / "miniature.yaml").write_text(yaml.safe_dump(settings))
    return folder / "miniature.yaml"


@pytest.fixture
def preset(preset_file):
    return load_preset(preset_file)


@pytest.fixture(scope="session")
def record(toy):
    """Write a bag of the toy robot into a workspace."""
    robot = Profile.model_validate(toy[0] | {"state_range": [[0, 20], [-2, 2]]})

    def write(workspace, name, frames=8, outcome=Outcome.SUCCESS, **facts):
        take = toy[1](workspace.bags / name, robot, id=name, platform=Platform.HARDWARE, **facts)
        take.run(frames).end(outcome)

    return write


@pytest.fixture(scope="session")
def _day(tmp_path_factory, record):
    workspace = Workspace(tmp_path_factory.mktemp("day"))
    for number in range(5):
        record(workspace, f"demo{number}", 8 + number, kind=Kind.DEMONSTRATION)
    for number in range(12):
        record(
            workspace, f"rollout{number:02}", 6 + number % 3, [Outcome.SUCCESS, Outcome.FAILURE][number % 2], round=1
        )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("pave_core.system.parallel.MAX_WORKERS", 1)
        convert([workspace.bags], None, workspace.dataset).check()
    return workspace


@pytest.fixture
def new_workspace(_day, tmp_path, one_core):
    """Five demonstrations and twelve rollouts, converted. Each call gives another copy."""
    return lambda name: Workspace(shutil.copytree(_day.path, tmp_path / name))


@pytest.fixture
def workspace(new_workspace):
    return new_workspace("work")
