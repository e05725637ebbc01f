"""The exercises, one file per lesson. Each file lists its own in `EXERCISES`."""

# A task that does not say "NumPy alone" may use these, which stand for NumPy's own functions.
PLAIN_OPS = (
    *("add", "subtract", "multiply", "truediv", "floordiv", "mod", "pow", "maximum", "minimum"),
    *("abs", "negative", "reciprocal", "square", "sqrt", "rsqrt", "exp", "log", "floor", "ceil"),
    *("less", "less_equal", "greater", "greater_equal", "equal", "not_equal", "select"),
    *("logical_and", "logical_or", "logical_not", "cast", "conj", "real", "imag", "complex"),
    *("reduce_sum", "reduce_mean", "matmul", "reshape", "transpose"),
    *("stack", "unstack", "concat", "split"),
)
