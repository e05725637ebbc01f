// The convolutions of depthwise.py. Filters are [kernel rows, kernel columns, 1, channels].
#include "window_axis.cuh"

// An item is one element of y.
KERNEL depthwise(Index count, Array<const T, 4> x, Array<const T, 4> filters, Array<T, 4> y,
                 Axis rows, Axis columns) {
  GRID_STRIDE(item, count) {
    auto [n, r, c, k] = unravel(item, y).at;
    Acc total = 0;
    for (Index i = 0; i < rows.kernel; i++) {
      for (Index j = 0; j < columns.kernel; j++) {
        Index row = rows.cell(r, i), column = columns.cell(c, j);
        Acc value = row < 0 || column < 0 ? 0 : (Acc)x(n, row, column, k);
        total += value * (Acc)filters(i, j, 0, k);  // padding times infinity is NaN, as on the CPU
      }
    }
    y(n, r, c, k) = total;
  }
}

// An item is one element of dx.
KERNEL depthwise_input(Index count, Array<T, 4> dx, Array<const T, 4> filters,
                       Array<const T, 4> dy, Axis rows, Axis columns) {
  GRID_STRIDE(item, count) {
    auto [n, row, column, k] = unravel(item, dx).at;
    Acc total = 0;
    for (Index i = 0; i < rows.kernel; i++) {
      Index r = rows.window(row, i);
      if (r < 0) continue;
      for (Index j = 0; j < columns.kernel; j++) {
        Index c = columns.window(column, j);
        if (c >= 0) total += (Acc)dy(n, r, c, k) * (Acc)filters(i, j, 0, k);
      }
    }
    dx(n, row, column, k) = total;
  }
}

// An item is one lane's share of one weight's sum: a run of dy's pixels. The caller adds the lanes.
KERNEL depthwise_filter(Index count, Array<const T, 4> x, Array<const T, 4> dy, Array<Acc, 4> sums,
                        Axis rows, Axis columns) {
  Index lanes = sums.shape[0], pixels = dy.shape[0] * rows.outputs * columns.outputs;
  GRID_STRIDE(item, count) {
    auto [lane, i, j, k] = unravel(item, lanes, rows.kernel, columns.kernel, sums.shape[3]).at;
    Index first = lane * pixels / lanes, stop = (lane + 1) * pixels / lanes;
    auto [n, r, c] = unravel(first, dy.shape[0], rows.outputs, columns.outputs).at;
    Acc total = 0;
    for (Index pixel = first; pixel < stop; pixel++) {
      Index row = rows.cell(r, i), column = columns.cell(c, j);
      Acc value = row < 0 || column < 0 ? 0 : (Acc)x(n, row, column, k);
      total += value * (Acc)dy(n, r, c, k);
      if (++c == columns.outputs) c = 0, r++;
      if (r == rows.outputs) r = 0, n++;
    }
    sums(lane, i, j, k) = total;
  }
}
