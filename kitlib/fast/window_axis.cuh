// The windows along one axis, as WindowAxis in shapes/windows.py has them.
struct Axis {
  Index size, kernel, stride, dilation, before, outputs;

  // The cell that a tap of a window reads, or -1 if that is padding.
  __device__ Index cell(Index window, Index tap) const {
    Index at = window * stride + tap * dilation - before;
    return 0 <= at && at < size ? at : -1;
  }

  // The window in which a tap reads a cell, or -1 if there is none.
  __device__ Index window(Index cell, Index tap) const {
    Index start = cell + before - tap * dilation;
    if (start < 0) return -1;
    Index at = stride == 1 ? start : start / stride;  // division is slow on a GPU
    return at * stride == start && at < outputs ? at : -1;
  }
};
