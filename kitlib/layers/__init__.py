"""Ops with their variables, with the defaults of TensorFlow's contrib layers."""

from kitlib.layers.batch_norm import BatchNorm
from kitlib.layers.convolutions import Conv2D, Conv2DTranspose
from kitlib.layers.gdn import GDN

__all__ = ["GDN", "BatchNorm", "Conv2D", "Conv2DTranspose"]
