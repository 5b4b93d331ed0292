# Table 6A, row 1: local targets; unconditioned actions.
extends: table7
name: table6a_local
prediction: {relative_weight: 0}
conditioned: false
