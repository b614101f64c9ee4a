"""Each primitive at the edges of its types, against JAX."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from scipy import special

from jaxq.engines.compiler.elementwise import FUNCTIONS
from tests.engines.harness import final_state

TYPES = np.bool_, np.int32, np.int64, np.uint32, np.uint64, np.float32, np.float64
FLOATS = [0.0, -0.0, 1, -1, 0.5, -2.5, 3, 1e-10, 2.0**31, -(2.0**31) - 300, 2.0**32, 2.0**63, -1e30, np.inf, -np.inf]


def edges(dtype):
    if dtype is np.bool_:
        return np.array([False, True])
    if np.dtype(dtype).kind == "f":
        return np.array([*FLOATS, np.nan], dtype)
    limits = np.iinfo(dtype)
    small = np.array([0, 1, -1, 2, -7, 31, 32, 63, 64]).astype(dtype)
    return np.append(small, np.array([limits.min, limits.min + 1, limits.max], dtype))


def exact_operations(a, b):
    kind, names = a.dtype.kind, ["max", "min", "eq", "ne", "lt", "le", "gt", "ge"]
    names += ["add", "sub", "mul", "div", "rem"] * (kind != "b")
    names += ["bitwise_and", "bitwise_or", "bitwise_xor"] * (kind != "f")
    names += ["shift_left", "shift_right_logical", "shift_right_arithmetic"] * (kind in "iu")
    found = {name: getattr(lax, name)(a, b) for name in names}
    found |= {f"as {np.dtype(dtype)}": lax.convert_element_type(a, dtype) for dtype in TYPES}
    if kind != "f":
        found["not"] = ~a
    if kind != "b":
        found |= {"neg": -a, "abs": abs(a), "sign": lax.sign(a), "cube": a**3, "square": lax.square(a), "mod": a % b}
        found |= {"clamp": lax.clamp(b, a, jnp.ones_like(a)), "bits": lax.bitcast_convert_type(a, f"u{a.itemsize}")}
    if kind == "f":
        found |= {"floor": lax.floor(a), "ceil": lax.ceil(a), "round": lax.round(a), "rint": jnp.rint(a)}
        found |= {"finite": lax.is_finite(a), "halved": a / 2, "sqrt": lax.sqrt(a), "signbit": jnp.signbit(a)}
        found["searched"] = jnp.searchsorted(jnp.array([-1, 0, 3], a.dtype), a)
    return found


def inexact_operations(a, b):
    names = [name for name in (*FUNCTIONS, "rsqrt", "logistic", "erf_inv") if name != "atan2" and hasattr(lax, name)]
    found = {name: getattr(lax, name)(a) for name in names}
    found["slope of tanh"] = jax.grad(lambda x: jnp.tanh(x).sum())(jnp.clip(a, -1, 1))
    return found | {"atan2": lax.atan2(a, b), "pow": a**b, "inverse": a**-2}


def compiled_values(function, *arrays, columns=3, place="state"):
    """`function(*arrays)` from a plug, where the arrays are a part of its state or are shared by all lanes."""

    def update(state, t, alpha):
        return state[0], function(*(state[0] if place == "state" else map(jnp.asarray, arrays)))

    with jax.enable_x64(True):
        blank = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), jax.eval_shape(function, *arrays))
    state = final_state(update, (arrays, blank), columns)
    return jax.tree.map(lambda leaf: leaf[-1, -1], state[1])


def jax_values(function, *arrays):
    with jax.enable_x64(True), jax.default_device(jax.devices("cpu")[0]):
        return jax.tree.map(np.asarray, jax.jit(function)(*arrays))


def pairs(dtype):
    return tuple(np.array(list(itertools.product(edges(dtype), repeat=2)), dtype).T)


def assert_identical(found, expected):
    for (path, ours), right in zip(jax.tree.leaves_with_path(found), jax.tree.leaves(expected), strict=True):
        name = jax.tree_util.keystr(path)
        np.testing.assert_array_equal(ours, right, err_msg=name, strict=True)
        # Which zero is the larger is up to the processor.
        if right.dtype.kind == "f" and path[-1].key not in ("max", "min", "clamp"):
            np.testing.assert_array_equal(np.signbit(ours[right == 0]), np.signbit(right[right == 0]), err_msg=name)


@pytest.mark.slow
@pytest.mark.parametrize("place", ["state", pytest.param("shared", marks=pytest.mark.slow)])
def test_exact_operations_give_the_same_bits(place):
    def function(*arrays):
        return {str(a.dtype): exact_operations(a, b) for a, b in zip(arrays[::2], arrays[1::2], strict=True)}

    arrays = [array for dtype in TYPES for array in pairs(dtype)]
    assert_identical(compiled_values(function, *arrays, place=place), jax_values(function, *arrays))


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [np.int32, np.uint64, np.float64])
def test_constants_are_folded_to_the_same_bits(dtype):
    a, b = (side[np.random.default_rng(0).choice(len(side), 8, replace=False)] for side in pairs(dtype))

    def folded(_):
        # The barrier keeps JAX from folding them itself, which it does by NumPy's rules.
        each = [exact_operations(*lax.optimization_barrier(pair)) for pair in zip(a, b, strict=True)]
        return jax.tree.map(lambda *values: jnp.stack(values), *each)

    assert_identical(compiled_values(folded, a, columns=2), jax_values(exact_operations, a, b))


@pytest.mark.slow
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-13), (np.float32, 1e-5)])
def test_inexact_operations_are_close(dtype, tolerance):
    found, expected = (values(inexact_operations, *pairs(dtype)) for values in (compiled_values, jax_values))
    for name, right in expected.items():
        np.testing.assert_allclose(found[name], right, rtol=tolerance, atol=1e-37, err_msg=name, strict=True)


def errors_in_last_places(columns, count):
    rng = np.random.default_rng(0)
    near_zero = rng.choice([-1, 1], count) * np.exp(rng.uniform(-40, 0, count))
    beside_a_zero = np.pi / 2 * rng.integers(-600_000, 600_000, count // 10)
    angles = np.append(rng.choice([-1, 1], count) * np.exp(rng.uniform(-2, 20, count)), beside_a_zero)
    arguments = {
        "exp": np.append(rng.uniform(-707, 709.7, count), near_zero),
        "log": np.append(np.exp(rng.uniform(-700, 700, count)), rng.uniform(0.5, 2, count)),
        "log1p": np.append(rng.uniform(-1, 3, count), near_zero),
        "tanh": np.append(rng.uniform(-3, 3, count), near_zero),
        "sin": np.concatenate([angles, near_zero]),
        "cos": np.concatenate([angles, near_zero]),
    }
    found = compiled_values(lambda xs: {f: getattr(jnp, f)(x) for f, x in xs.items()}, arguments, columns=columns)
    exact = {name: getattr(np, name)(x.astype(np.longdouble)) for name, x in arguments.items()}
    return {name: float(abs((found[name] - x) / np.spacing(x.astype(float))).max()) for name, x in exact.items()}


@pytest.mark.slow
@pytest.mark.skipif(jax.default_backend() != "cpu", reason="a GPU has functions of its own")
@pytest.mark.parametrize("lanes", [1, 3, 8])
def test_the_written_out_functions_are_within_three_units_in_the_last_place(lanes):
    errors = errors_in_last_places(lanes, 20_000)
    assert all(error <= 3 for error in errors.values()), errors


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="a GPU has functions of its own")
def test_the_inverse_error_function_is_accurate_out_to_the_last_number_below_one():
    rng = np.random.default_rng(0)
    tail = 1 - np.append(np.exp(rng.uniform(-36, 0, 5000)), 2.0**-53)
    x = np.concatenate([rng.uniform(-1, 1, 5000), tail, -tail, np.exp(rng.uniform(-600, 0, 1000))])
    np.testing.assert_allclose(compiled_values(lax.erf_inv, x), special.erfinv(x), rtol=3e-15, equal_nan=False)
