"""Targets that must hold in every case of a set of models, or in a share of a posterior."""
