"""Train on a spreadsheet, and predict from one."""

from .model import Predictions, TableModel
from .report import Result
from .training import train

__all__ = ["Predictions", "Result", "TableModel", "train"]
