"""Gradient checks: measure the true slopes, find the op at fault, and name the bug."""
