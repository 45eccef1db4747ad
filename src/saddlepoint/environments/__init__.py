"""Gymnasium and PettingZoo to samplers and models, and back."""
