"""Training a model: `fit`, its history, and plots."""
