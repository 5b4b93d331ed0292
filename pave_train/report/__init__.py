"""The report of a workspace.

`page` puts it together. `decision` weighs the trials that `evidence` finds, `freshness` says what is out of date, and
the other modules each prepare a section. None of them imports torch or the twin.
"""
