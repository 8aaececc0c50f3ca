"""Scoring a method on stored episodes."""
