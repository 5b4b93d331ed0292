# Does `compact` learn to pour on a table that hue cannot solve?
preset: compact
look: cluttered
tasks: [pouring]
seeds: [0, 1, 2]
demonstrations: 120
rounds: 0
trials: 100
layouts: evaluation
execution: real_time
variations: [camera, light, background]
