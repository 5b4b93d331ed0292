# `tiny` on a schedule so short that it shows every stage running, and learns little.
extends: tiny
name: quick
base: {steps: 400}
retrain: {steps: 100}
critic:
  schedule: {steps: 100}
