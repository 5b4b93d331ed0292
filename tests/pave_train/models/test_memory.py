"""The `paper` preset's memory, counted on tensors that have shapes and types but no storage."""

import weakref

import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from pave_train.models.actor import Actor, ActorBatch, Totals
from pave_train.presets import load_preset

ENCODER_BYTES = 4 * 304_680_960


class Counter(TorchDispatchMode):
    """The most bytes that tensors made under it hold at once."""

    def __init__(self):
        super().__init__()
        self.alive, self.peak = {}, 0

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        def storages(values):
            return {
                id(each.untyped_storage()): each.untyped_storage()
                for each in tree_leaves(values)
                if torch.is_tensor(each)
            }

        result, given = operation(*arguments, **(options or {})), storages((arguments, options))
        for key, storage in storages(result).items():
            if key not in given and key not in self.alive:
                self.alive[key] = storage.nbytes()
                weakref.finalize(storage, self.alive.pop, key)
        self.peak = max(self.peak, sum(self.alive.values()))
        return result


def test_a_pass_with_three_views_in_bfloat16_leaves_room_on_a_24_gb_gpu():
    preset = load_preset("paper")
    with torch.device("meta"):
        actor = Actor(preset, 3, 14, 14, preset.language.vocabulary)
    actor.projector.requires_grad_(False)
    actor.backbone.checkpointing, size = preset.compute.checkpointing, preset.compute.micro_batch
    with FakeTensorMode():
        for module in actor.modules():
            for name, weight in module.named_parameters(recurse=False):
                setattr(module, name, own := torch.nn.Parameter(torch.empty(weight.shape), weight.requires_grad))
                own.grad = torch.empty(weight.shape) if weight.requires_grad else None
            for name, buffer in module.named_buffers(recurse=False):
                setattr(module, name, torch.empty(buffer.shape))
        with Counter() as counter:
            tokens, ids, chunk = (
                torch.empty(size, 6, 1728, 1024),
                torch.zeros(size, 160).long(),
                torch.empty(size, 20, 14),
            )
            each, anchors = torch.ones(size), torch.ones(size, 4)
            batch = ActorBatch(
                features=tokens[:, 0],
                state=chunk[:, 0],
                token_ids=ids,
                placeholder_index=ids[:, :64],
                actions=chunk,
                action_mask=each,
                step_mask=torch.ones(size, 20, dtype=torch.bool),
                condition=ids[:, 0],
                noise=chunk,
                time_draw=each,
                committed=torch.zeros(size, 20, dtype=torch.bool),
                local_target=tokens[:, 1],
                local_mask=each,
                relative_target=tokens[:, 2:],
                relative_weight=anchors,
                totals=Totals(1, 1, 1),
            )
            with torch.autocast("cpu", torch.bfloat16):
                losses, _ = actor(batch)
            losses.total.backward()
    # What trains also has its gradient, Adam's two moments, and between processes a copy of the gradient.
    lasting = ENCODER_BYTES + sum(4 * w.numel() * (5 if w.requires_grad else 1) for w in actor.parameters())
    print(f"{lasting / 1e9:.1f} GB last, and a pass takes {counter.peak / 1e9:.1f} GB")
    assert size * 1e9 < counter.peak < 0.9 * 24 * 2**30 - lasting
