"""The record that describes an op, and the tensors, graphs and gradients built from it."""
