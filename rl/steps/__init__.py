"""The steps of a run, as functions of values. The stages and `rl.fit` both call them."""
