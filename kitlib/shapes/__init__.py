"""The arithmetic of shapes: integers, and None for a size that is not known yet."""

from kitlib.shapes.broadcasting import broadcast
from kitlib.shapes.sizes import output_size, receptive_field, same_padding, transposed_size

__all__ = ["broadcast", "output_size", "receptive_field", "same_padding", "transposed_size"]
