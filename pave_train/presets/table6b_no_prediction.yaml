# Table 6B, row 3: no predictive gradients during evolution.
extends: table7
name: table6b_no_prediction
data_use: no_prediction
