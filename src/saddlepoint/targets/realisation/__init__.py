"""Turns a mixture of policies into one policy that randomises as little as it can."""
