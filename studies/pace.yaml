# Without takeovers, do the labels make a policy faster than the people who taught it?
tasks: [tabletop]
seeds: [0, 1, 2]
demonstrations: 300
demonstrator: human-like
changes: [labels.demonstration_slack=0.3]
rounds: 3
rollouts: 100
mishap_share: 0
assisted_share: 0
trials: 300
layouts: evaluation
execution: real_time
methods:
  shuffled-labels: {changes: [data_use=by_source_shuffled]}
  clone-successes: {changes: [conditioned=false, data_use=successes_only]}
conditions: ["null", negative]
