# Do takeovers become recovery, and is that down to the batches and labels?
tasks: [tabletop]
seeds: [0, 1, 2]
demonstrations: 300
rounds: 3
rollouts: 100
mishap_share: 1
assisted_share: 0.8
recovery: true
trials: 300
layouts: evaluation
execution: real_time
methods:
  paper-recipe:
    changes:
      - data_use=pave
      - demonstration_share=0.75
      - short_chunks=false
      - condition_dropout=0.3
      - guidance=1
      - "labels={smoothing: 0, stages: 1, lost_ground_is_negative: false, positive_only_in_successes: false}"
      - "critic={value: expected, demonstrations: false, allow_one_outcome: true}"
  clone-corrections:
    changes: [conditioned=false, demonstration_share=0.5, "rollout_shares={positive: 0, negative: 0}"]
