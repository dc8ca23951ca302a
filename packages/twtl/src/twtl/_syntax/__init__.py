"""Formulas as trees and as text, and what follows from a tree alone."""
