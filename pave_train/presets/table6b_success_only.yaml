# Table 6B, row 1: success-only prediction; actions unchanged.
extends: table7
name: table6b_success_only
data_use: success_only_prediction
