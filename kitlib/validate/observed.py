"""The mistakes that need no model: to see one is to know it."""

from kitlib.validate.mistakes import Mistake

ASSUMES_CONTIGUOUS = Mistake(
    "assumes-contiguous",
    "the arrays are taken to be contiguous",
    """The code gives another result when the same values lie in memory with other strides, as
    they do after a transpose or a slice. Honour each array's strides, or call ascontiguousarray
    on it first.""",
)
INDEX_WRAPS = Mistake(
    "index-wraps",
    "a bad index is accepted",
    """An index below 0 or past the end must raise, or be left out with out_of_range="skip". The
    code uses it: NumPy counts a negative index from the end on purpose, and CuPy wraps every
    index. Check 0 <= index < size first.""",
)
INPUT_MUTATED = Mistake(
    "input-mutated",
    "an input is changed",
    """The code writes to one of its arguments, and no op may. Work on a copy, and look out for +=
    and out= on an argument, or on a slice or reshape of one.""",
)
NOT_REPRODUCIBLE = Mistake(
    "not-reproducible",
    "the same call gives different results",
    """Two runs on equal inputs did not give the same bits. Look for memory that is read before it
    is written (np.empty), state kept between calls, random numbers, and atomic additions, whose
    order a GPU does not fix.""",
)
WRONG_DTYPE = Mistake(
    "wrong-dtype",
    "the result has the wrong dtype",
    """The code returns another dtype than the op does. np.zeros, np.eye and their like make
    float64 unless they are given dtype=x.dtype, and one float64 operand spreads to the result. Or
    end with .astype(x.dtype). Indices are int64.""",
)

OBSERVED = tuple(
    m.id for m in (ASSUMES_CONTIGUOUS, INDEX_WRAPS, INPUT_MUTATED, NOT_REPRODUCIBLE, WRONG_DTYPE)
)
