#!/usr/bin/env bash
# Usage: examples/act_round.sh WORKSPACE [OPTION OF lerobot-train...]
# One round on the twin with LeRobot's ACT and LeRobot's trainer. It needs `make setup lerobot`, and `pave` on PATH.
# The variables below set its size. docs/tutorials/my-policy.md explains each step.
set -euo pipefail

work=$(realpath --canonicalize-missing "${1:?name a new workspace}")
shift
trainer_options=("$@")
python=${LEROBOT_PYTHON:-$(dirname "$0")/../.venv-lerobot/bin/python}
policy=ws://127.0.0.1:${PORT:-8000}
server=

train() { # ROUND STEPS OPTION...
  "$python" -m lerobot.scripts.lerobot_train --dataset.repo_id="local/round-$1" --dataset.root="$work/mix-$1" \
    --output_dir="$work/act-$1" --steps="$2" --policy.push_to_hub=false --trackio.enable=false \
    "${@:3}" "${trainer_options[@]}"
}

serve() { # ROUND
  pave serve "$work/act-$1/checkpoints/last" --python "$python" --address "${policy#ws://}" >"$work/serve-$1.log" &
  server=$!
  until grep --quiet --no-messages "is at" "$work/serve-$1.log"; do
    kill -0 "$server"
    sleep 1
  done
}

stop_serving() {
  if [[ -n $server ]]; then
    kill "$server" 2>/dev/null && wait "$server"
    server=
  fi
}
trap stop_serving EXIT

# The base: demonstrations alone.
pave collect "$work" --demonstrations "${DEMONSTRATIONS:-100}"
pave convert "$work/bags" --out "$work/dataset"
pave dataset mix "$work" --round 0 --out "$work/mix-0"
train 0 "${BASE_STEPS:-20000}" --policy.type=act --policy.chunk_size=10 --policy.n_action_steps=6

# Its trials, and its rollouts under the scripted operator.
serve 0
pave eval "$work" --policy "$policy" --trials "${TRIALS:-100}"
pave collect "$work" --policy "$policy" --round 1 --rollouts "${ROLLOUTS:-100}"
stop_serving

# The round: PAVE's critics label ACT's chunks, and ACT goes on from the base on the mix.
pave convert "$work/bags" --out "$work/dataset"
pave label "$work" --round 1 --preset "${PRESET:-tiny}"
pave dataset mix "$work" --round 1 --out "$work/mix-1"
train 1 "${ROUND_STEPS:-10000}" --policy.path="$work/act-0/checkpoints/last/pretrained_model"

serve 1
pave eval "$work" --policy "$policy" --trials "${TRIALS:-100}"
stop_serving

mapfile -t sheets < <(ls --sort=time --reverse "$work"/policies/*/trials/evaluation.csv)
pave stats "${sheets[@]}"
