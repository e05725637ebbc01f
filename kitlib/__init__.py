"""The tensor ops of deep learning."""

__version__ = "0.1.0"
