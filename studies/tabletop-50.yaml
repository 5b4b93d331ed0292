# Do rounds of the paper's 50 rollouts suffice?
tasks: [tabletop]
seeds: [0, 1, 2]
demonstrations: 300
rounds: 3
rollouts: 50
mishap_share: 1
assisted_share: 0.8
recovery: true
trials: 300
layouts: evaluation
execution: real_time
