"""Usage: dump_episode.py DATASET HORIZON OUT. The robot's environment cannot read a dataset: it has no Arrow."""

import pickle
import sys
from pathlib import Path

from pave_train import open_dataset
from pave_train.data.masks import MaskSettings, episode_masks

ARRAYS = (
    "state",
    "joints",
    "posture",
    "action_asked",
    "invalid_reason",
    "source",
    "segment",
    "chunk_id",
    "chunk_index",
)

if __name__ == "__main__":
    dataset = open_dataset(sys.argv[1])
    (episode,) = dataset
    masks = episode_masks(episode, MaskSettings(horizon=int(sys.argv[2])))
    dump = {name: getattr(episode, name).tolist() for name in ARRAYS}
    dump["facts"] = episode.facts.model_dump(mode="json")
    dump["events"] = [(str(event.kind), event.frame) for event in episode.events]
    dump["chunk_mask"] = masks.chunk.tolist()
    dump["images"] = [
        {camera: episode.image_bytes(camera, t) for camera in dataset.profile.cameras} if valid else None
        for t, valid in enumerate(episode.valid)
    ]
    Path(sys.argv[3]).write_bytes(pickle.dumps(dump))
