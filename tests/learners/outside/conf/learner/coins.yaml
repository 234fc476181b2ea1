# Flips a coin between the best-paid action and the cheapest.
_target_: coins.py:Coins
