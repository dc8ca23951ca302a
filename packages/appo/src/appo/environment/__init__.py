"""Environments: their back ends, their spaces and their signals."""
