# Table 6A, row 2: local and relative targets; unconditioned actions.
extends: table7
name: table6a_local_relative
conditioned: false
