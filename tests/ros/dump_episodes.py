"""Usage: dump_episodes.py DATASET HORIZON OUT. The robot's environment cannot read a dataset: it has no Arrow."""

import pickle
import sys
from pathlib import Path

from pave_train import open_dataset
from pave_train.data.masks import MaskSettings, episode_masks

ARRAYS = "time_ns state joints posture action action_asked valid invalid_reason source segment chunk_id chunk_index"

if __name__ == "__main__":
    dataset, dumps = open_dataset(sys.argv[1]), {}
    for episode in dataset:
        masks = episode_masks(episode, MaskSettings(horizon=int(sys.argv[2]), local_offset=2))
        dump = dumps[episode.facts.id] = {name: getattr(episode, name).tolist() for name in ARRAYS.split()}
        dump |= {f"{name}_mask": getattr(masks, name).tolist() for name in ("chunk", "local", "value")}
        dump["facts"] = episode.facts.model_dump(mode="json")
        dump["events"] = [(str(event.kind), event.frame) for event in episode.events]
        dump["causes"] = [event.cause for event in episode.events]
        dump["notes"] = episode.provenance.notes
        dump["images"] = [
            {camera: episode.image_bytes(camera, t) for camera in dataset.profile.cameras} if valid else None
            for t, valid in enumerate(episode.valid)
        ]
    Path(sys.argv[3]).write_bytes(pickle.dumps(dumps))
