# Table 6B, row 2: positive-rollout filtering for both branches.
extends: table7
name: table6b_positives_only
data_use: positives_only
