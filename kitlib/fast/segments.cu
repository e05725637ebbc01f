// y[indices[p]] += weights[p] · rows[sources[p]], for sorted indices. Empty weights are all 1.
// So that one long run is not left to one thread, whole chunks of terms, and whole groups of
// chunks, are added up first. Neighbouring threads take neighbouring columns.

const Index CHUNK = 64, GROUP = CHUNK * CHUNK;  // as in segments.py

__device__ inline T term(const Array<const T, 2>& rows, const Array<const Index, 1>& sources,
                         const Array<const T, 1>& weights, Index p, Index column) {
  T value = rows(sources(p), column);
  return weights.shape[0] ? weights(p) * value : value;
}

// An item is one column of one chunk. A chunk that is not all in one run is never read.
KERNEL sum_chunks(Index count, Array<const T, 2> rows, Array<const Index, 1> sources,
                  Array<const T, 1> weights, Array<const Index, 1> indices,
                  Array<double, 2> chunks) {
  GRID_STRIDE(item, count) {
    auto [chunk, column] = unravel(item, chunks.shape[0], chunks.shape[1]).at;
    Index first = chunk * CHUNK;
    if (indices(first) != indices(first + CHUNK - 1)) continue;
    double total = 0;
    for (Index i = 0; i < CHUNK; i++) total += term(rows, sources, weights, first + i, column);
    chunks(chunk, column) = total;
  }
}

// An item is one column of one group.
KERNEL sum_groups(Index count, Array<const T, 2> rows, Array<const Index, 1> indices,
                  Array<const double, 2> chunks, Array<double, 2> groups) {
  GRID_STRIDE(item, count) {
    auto [group, column] = unravel(item, groups.shape[0], rows.shape[1]).at;
    if (indices(group * GROUP) != indices((group + 1) * GROUP - 1)) continue;
    double total = 0;
    for (Index i = 0; i < CHUNK; i++) total += chunks(group * CHUNK + i, column);
    groups(group, column) = total;
  }
}

// An item is one element of y. Row i's run is from starts[i] up to starts[i + 1].
KERNEL add_runs(Index count, Array<const T, 2> rows, Array<const Index, 1> sources,
                Array<const T, 1> weights, Array<const Index, 1> starts,
                Array<const double, 2> chunks, Array<const double, 2> groups, Array<T, 2> y) {
  GRID_STRIDE(item, count) {
    auto [row, column] = unravel(item, y.shape[0], y.shape[1]).at;
    Index p = starts(row), stop = starts(row + 1);
    if (p == stop) continue;
    double total = 0;
    while (p < stop) {
      if (p % GROUP == 0 && p + GROUP <= stop) {
        total += groups(p / GROUP, column), p += GROUP;
      } else if (p % CHUNK == 0 && p + CHUNK <= stop) {
        total += chunks(p / CHUNK, column), p += CHUNK;
      } else {
        total += term(rows, sources, weights, p++, column);
      }
    }
    y(row, column) += (T)total;
  }
}
