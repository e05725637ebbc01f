// y = Σᵢ Σⱼ row_weights[r, i] · column_weights[c, j] · x[row_cells[r, i], column_cells[c, j]].
// An item is one element of y. A weight of zero is skipped, or an infinite pixel would add NaN.
KERNEL resample(Index count, Array<T, 4> y, Array<const T, 4> x, Array<const Index, 2> row_cells,
                Array<const Acc, 2> row_weights, Array<const Index, 2> column_cells,
                Array<const Acc, 2> column_weights) {
  GRID_STRIDE(item, count) {
    auto [n, r, c, k] = unravel(item, y).at;
    Acc total = 0;
    for (Index i = 0; i < row_cells.shape[1]; i++) {
      if (row_weights(r, i) == 0) continue;
      Index row = row_cells(r, i);
      Acc line = 0;
      for (Index j = 0; j < column_cells.shape[1]; j++) {
        Acc weight = column_weights(c, j);
        if (weight != 0) line += weight * (Acc)x(n, row, column_cells(c, j), k);
      }
      total += row_weights(r, i) * line;
    }
    y(n, r, c, k) = total;
  }
}
