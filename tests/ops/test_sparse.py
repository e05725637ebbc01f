import itertools

import numpy as np
import pytest

import kitlib as kl
from tests import loops
from tests.helpers import (
    FLOATS,
    assert_close,
    assert_rounded,
    gradients_on,
    random_array,
    random_sizes,
    run_on,
)

pytestmark = pytest.mark.usefixtures("both_paths")

both_algorithms = pytest.mark.parametrize("algorithm", ["sorted", "atomic"])


@both_algorithms
@pytest.mark.parametrize("dtype", [*FLOATS, "complex64", "complex128", "int32"])
def test_unsorted_and_repeated_entries(device, dtype, algorithm):
    rng = np.random.default_rng(0)
    for adjoint_a, adjoint_b, entries in itertools.product(
        [False, True], [False, True], [0, 3, 30]
    ):
        rows, inner, columns = random_sizes(rng, 3, most=5)
        shape = (inner, rows) if adjoint_a else (rows, inner)
        indices = rng.integers(shape, size=(entries, 2))
        values = random_array(rng, (entries,), dtype)
        b = random_array(rng, (columns, inner) if adjoint_b else (inner, columns), dtype)
        a = kl.SparseTensor(indices, values, shape)
        found = run_on(device, "sparse_dense_matmul", a, b, adjoint_a, adjoint_b, algorithm)
        expected = loops.sparse_dense_matmul(indices, values, shape, b, adjoint_a, adjoint_b)
        assert_rounded(found, expected, dtype)


@both_algorithms
def test_an_absent_entry_never_meets_a_nan_but_a_stored_zero_does(device, algorithm):
    a, b = kl.SparseTensor([[0, 0], [1, 1]], [2.0, 0.0], (3, 2)), np.float32([[3], [np.nan]])
    found = run_on(device, "sparse_dense_matmul", a, b, algorithm=algorithm)
    assert_close(found, [[6], [np.nan], [0]], 0)


@both_algorithms
def test_float16_sums_do_not_stall(device, algorithm):
    a = kl.SparseTensor(np.zeros((4096, 2), int), np.ones(4096, "float16"), (1, 1))
    assert run_on(device, "sparse_dense_matmul", a, [[1]], algorithm=algorithm) == 4096


def test_a_small_row_after_a_large_one_keeps_its_digits(device):
    a = kl.SparseTensor([[0, 0], [1, 0], [1, 0]], [2.0**40, 1.0, 0.25], (2, 1))
    assert run_on(device, "sparse_dense_matmul", a, [[1]]).tolist() == [[2**40], [1.25]]


def test_the_gradient_of_the_atomic_product_does_not_race(device):
    a = kl.SparseTensor([[0, 0], [0, 0]], [2.0, 3.0], (1, 1))
    found = gradients_on(
        device, "sparse_dense_matmul", np.float32([[10]]), a, [[7.0]], algorithm="atomic"
    )
    assert [gradient.tolist() for gradient in found] == [[70, 70], [[50]]]
