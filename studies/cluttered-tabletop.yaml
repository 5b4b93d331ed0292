# Does `compact` learn all six instructions on a table that hue cannot solve?
preset: compact
look: cluttered
tasks: [tabletop]
seeds: [0, 1, 2]
demonstrations: 300
rounds: 0
trials: 100
layouts: evaluation
execution: real_time
variations: [camera, light, background]
