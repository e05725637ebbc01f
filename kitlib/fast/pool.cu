// Pooling and its gradients. Arrays are indexed as NHWC, whichever way they lie in memory.
// An item is one element of the first array.
#include "window_axis.cuh"

struct Steps {  // how far a flat index moves along each axis
  Index image, row, column, channel;
  __device__ Index flat(Index n, Index r, Index c, Index k) const {
    return n * image + r * row + c * column + k * channel;
  }
};

struct Winner { Index row, column; Acc value; };

// A window's first NaN, or else the first of its maxima.
__device__ inline Winner winner(const Array<const T, 4>& x, const Axis& rows, const Axis& columns,
                                Index n, Index r, Index c, Index k) {
  Winner best = {-1, -1, 0};
  for (Index i = 0; i < rows.kernel; i++) {
    for (Index j = 0; j < columns.kernel; j++) {
      Index row = rows.cell(r, i), column = columns.cell(c, j);
      if (row < 0 || column < 0) continue;
      Acc value = x(n, row, column, k);
      if (best.row < 0 || (best.value == best.value && !(value <= best.value))) {
        best = {row, column, value};
      }
    }
  }
  return best;
}

__device__ inline int real_cells(const Axis& axis, Index window) {
  int count = 0;
  for (Index tap = 0; tap < axis.kernel; tap++) count += axis.cell(window, tap) >= 0;
  return count;
}

KERNEL max_pool(Index count, Array<T, 4> y, Array<const T, 4> x, Axis rows, Axis columns) {
  GRID_STRIDE(item, count) {
    auto [n, r, c, k] = unravel(item, y).at;
    y(n, r, c, k) = winner(x, rows, columns, n, r, c, k).value;
  }
}

KERNEL max_pool_argmax(Index count, Array<T, 4> y, Array<const T, 4> x, Array<Index, 4> indices,
                       Steps steps, Axis rows, Axis columns) {
  GRID_STRIDE(item, count) {
    auto [n, r, c, k] = unravel(item, y).at;
    Winner best = winner(x, rows, columns, n, r, c, k);
    y(n, r, c, k) = best.value;
    indices(n, r, c, k) = steps.flat(n, best.row, best.column, k);
  }
}

// Each cell asks the windows that hold it whether it won, so nothing is sorted and nothing races.
KERNEL max_pool_backward(Index count, Array<T, 4> dx, Array<const T, 4> dy,
                         Array<const Index, 4> indices, Steps steps, Axis rows, Axis columns) {
  GRID_STRIDE(item, count) {
    auto [n, row, column, k] = unravel(item, dx).at;
    Index here = steps.flat(n, row, column, k);
    Acc total = 0;
    for (Index i = 0; i < rows.kernel; i++) {
      Index r = rows.window(row, i);
      if (r < 0) continue;
      for (Index j = 0; j < columns.kernel; j++) {
        Index c = columns.window(column, j);
        if (c >= 0 && indices(n, r, c, k) == here) total += (Acc)dy(n, r, c, k);
      }
    }
    dx(n, row, column, k) = total;
  }
}

KERNEL avg_pool(Index count, Array<T, 4> y, Array<const T, 4> x, Axis rows, Axis columns) {
  GRID_STRIDE(item, count) {
    auto [n, r, c, k] = unravel(item, y).at;
    Acc total = 0;
    int cells = 0;
    for (Index i = 0; i < rows.kernel; i++) {
      Acc line = 0;  // two short sums round less than one long one
      for (Index j = 0; j < columns.kernel; j++) {
        Index row = rows.cell(r, i), column = columns.cell(c, j);
        if (row >= 0 && column >= 0) line += (Acc)x(n, row, column, k), cells++;
      }
      total += line;
    }
    y(n, r, c, k) = total / cells;
  }
}

KERNEL avg_pool_backward(Index count, Array<T, 4> dx, Array<const T, 4> dy, Axis rows,
                         Axis columns) {
  GRID_STRIDE(item, count) {
    auto [n, row, column, k] = unravel(item, dx).at;
    Acc total = 0;
    for (Index i = 0; i < rows.kernel; i++) {
      Index r = rows.window(row, i);
      if (r < 0) continue;
      int height = real_cells(rows, r);
      for (Index j = 0; j < columns.kernel; j++) {
        Index c = columns.window(column, j);
        if (c >= 0) total += (Acc)dy(n, r, c, k) / (height * real_cells(columns, c));
      }
    }
    dx(n, row, column, k) = total;
  }
}
