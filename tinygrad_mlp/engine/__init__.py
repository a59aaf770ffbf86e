"""Records a computation as a graph and sweeps it backwards.

Read `ops`, `sweep` and `value`, in that order. The other files serve those three.
"""
