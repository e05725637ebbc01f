// The passes of batch norm. x is [outer, channels, inner].

// An item is one lane's share of one channel's sum: of (x − mean)², or of x if mean is empty.
// Lanes lie over x like a small copy of it and step by their own shape, so in either layout
// neighbouring threads read neighbouring values. The caller adds the lanes.
KERNEL lane_sums(Index count, Array<const T, 3> x, Array<const Acc, 1> mean,
                 Array<double, 3> sums) {
  bool squares = mean.shape[0] > 0;
  GRID_STRIDE(item, count) {
    auto [down, k, across] = unravel(item, sums.shape[0], sums.shape[1], sums.shape[2]).at;
    Acc centre = squares ? mean(k) : 0;
    double total = 0;
    for (Index i = across; i < x.shape[2]; i += sums.shape[2]) {
      for (Index n = down; n < x.shape[0]; n += sums.shape[0]) {
        Acc value = (Acc)x(n, k, i) - centre;
        total += squares ? value * value : value;
      }
    }
    sums(down, k, across) = total;
  }
}

// An item is one element of y.
KERNEL normalise(Index count, Array<const T, 3> x, Array<const Acc, 1> mean,
                 Array<const Acc, 1> gain, Array<const Acc, 1> offset, Array<T, 3> y) {
  GRID_STRIDE(item, count) {
    auto [n, k, i] = unravel(item, x.shape[0], x.shape[1], x.shape[2]).at;
    y(n, k, i) = ((Acc)x(n, k, i) - mean(k)) * gain(k) + offset(k);
  }
}
