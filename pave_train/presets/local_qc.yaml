# The matched control, and row 3 of Table 6A: local targets; quality-conditioned actions.
extends: table7
name: local_qc
prediction: {relative_weight: 0}
