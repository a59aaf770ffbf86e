"""Neurons, layers and networks."""

from .dropout import Dropout
from .layers import MLP, Layer, Neuron, Sequential
from .module import Module

__all__ = ["MLP", "Dropout", "Layer", "Module", "Neuron", "Sequential"]
