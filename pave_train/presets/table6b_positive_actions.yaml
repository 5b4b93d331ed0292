# Table 6B, row 4: all-valid prediction; positive-only actions.
extends: table7
name: table6b_positive_actions
data_use: positive_only_actions
