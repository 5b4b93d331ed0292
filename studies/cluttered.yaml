# Does `compact` learn a table that hue cannot solve?
preset: compact
look: cluttered
tasks: [tabletop, pouring]
seeds: [0, 1, 2]
demonstrations: 120
rounds: 0
trials: 100
layouts: evaluation
execution: real_time
variations: [camera, light, background]
