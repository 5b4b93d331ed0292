# `tiny` on a schedule so short that it shows every stage running, and learns little.
extends: tiny
name: quick
base: {steps: 400, validations: 4}
retrain: {steps: 100, validations: 2}
critic:
  allow_one_outcome: true
  schedule: {steps: 100, validations: 4}
