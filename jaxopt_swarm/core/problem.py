"""`Problem`: what a user writes, and its translation into a `Model`."""

import dataclasses
import functools
import inspect
from annotationlib import Format
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from . import checks
from .blackbox import BlackBox
from .model import Model, Signature
from .python_function import PythonFunction
from .random import run_key, with_usable_key
from .ranking import excess
from .scipy_constraints import as_functions, as_ranges
from .splitmix import abstract_key
from .tracing import trace
from .variables import Names, Space, parse_bounds

_PYTHON_OPTIONS = ("constraints", "equality_tol", "maximize", "noisy", "name", "optimum", "solution")
_TRACED_ONLY = ("inequality", "equality", "constraints", "args", "outputs")
_UNTRACEABLE = (
    "JAX cannot trace the {role}: {cause}\nWrite it with jax.numpy (jnp.where in place of if), or keep it "
    "as it is and use Problem.from_python."
)


class Evaluation(NamedTuple):
    """A problem at one point. `g` and `h` are dicts where the constraints are named."""

    f: Any
    g: Any
    h: Any
    violation: Any
    feasible: Any


def _flatten(role: str, value: Any, dtype: np.dtype) -> tuple[jax.Array, Names]:
    """Constraint values, as a scalar, list, array or dict, in one vector."""

    def vector(part: Any) -> jax.Array:
        if isinstance(part, list | tuple):
            items = [vector(item) for item in part]
            items = [item if item.ndim == 1 else lax.reshape(item, (item.size,)) for item in items]
            return lax.concatenate(items, 0) if items else lax.full((0,), 0, dtype)
        if isinstance(part, jax.Array) and part.dtype == dtype:  # the usual case; `minimize` traces on every call
            return part
        if part is None or jnp.asarray(part).dtype.kind not in "fiu":
            raise TypeError(
                f"The {role} must return real numbers, got {part!r}. Write a <= b as a - b, and a == b likewise."
            )
        return jnp.asarray(part).astype(dtype)

    if isinstance(value, Mapping):
        parts = {str(name): vector(part) for name, part in value.items()}
        return vector(list(parts.values())), Names.of({name: part.shape for name, part in parts.items()})
    flat = vector([value])
    return flat, Names(flat.size)


def as_leaf(value: Any, dtype: np.dtype) -> Any:
    """An array that the caller cannot change, in the working precision if it holds floats."""
    array = value if isinstance(value, jax.Array) else np.array(value)
    if jnp.issubdtype(array.dtype, jnp.floating):
        return array.astype(dtype, copy=False)
    if isinstance(array, np.ndarray) and array.dtype.kind not in "biuc":
        raise TypeError(f"args must be a pytree of numbers and arrays, but it holds {value!r}.")
    return array


@dataclasses.dataclass(frozen=True, eq=False)
class Problem:
    """Minimise (or maximise) `objective(x)` within `bounds`, with `inequality(x) <= 0`, `equality(x) = 0`.

    Args:
        objective: One point in, one number out, written with `jax.numpy`.
        bounds: For each variable `(low, high)`, `Integer`, `Choice` or `Log`; or SciPy's `Bounds`. With a
            dict, whose entries may be arrays, `x` is a dict too.
        inequality: Returns a scalar, list, array or dict. Or a list or dict of such functions.
        equality: Likewise; met where `|h| <= equality_tol`.
        args: A pytree of arrays. The functions are then called as `f(x, args)`.
        noisy: The objective takes a JAX key as its last argument, a new one for each evaluation.
        constraints: SciPy's `LinearConstraint`, `NonlinearConstraint` or dicts, one or a list.
        outputs: Returns a dict of further quantities, which are reported for the best design.
        name: Shown in reports.
        optimum: The best known value. Only reports read it, never a solver.
        solution: A point where `optimum` is reached.
        unbounded: The objective is defined outside the box too, and is no better there. Shifts use this.

    >>> Problem(lambda x: x[0] + x[1], [(0, 2), (0, 2)], inequality=lambda x: 1 - x[0]).evaluate([0.5, 1])
    Evaluation(f=1.5, g=array([0.5]), h=array([], dtype=float64), violation=0.5, feasible=False)
    """

    objective: Any
    bounds: Any
    inequality: Any = None
    equality: Any = None
    equality_tol: float = 1e-6
    maximize: bool = False
    args: Any = None
    noisy: bool = False
    constraints: Any = None
    outputs: Callable[..., Mapping[str, Any]] | None = None
    name: str = "problem"
    optimum: float | None = None
    solution: Any = None
    unbounded: bool = False
    space: Space = dataclasses.field(init=False, repr=False)

    def __post_init__(self) -> None:
        if not (callable(self.objective) or isinstance(self.objective, PythonFunction)):
            raise TypeError(f"objective must be a function of x, got {self.objective!r}.")
        checks.real("equality_tol", self.equality_tol, 0)
        checks.flag("maximize", self.maximize)
        for name in _TRACED_ONLY if isinstance(self.objective, PythonFunction) else ():
            if getattr(self, name) is not None:
                raise ValueError(
                    f"A problem from Problem.from_python cannot be given {name}=. Call from_python again, with a "
                    "function that takes its own parameters and returns its constraints and outputs."
                )
        object.__setattr__(self, "space", parse_bounds(self.bounds))
        as_functions(self.constraints)

    @classmethod
    def from_python(
        cls,
        fn: Callable[..., Any],
        bounds: Any,
        inequalities: int = 0,
        equalities: int = 0,
        vectorized: bool = False,
        workers: int = 1,
        **options: Any,
    ) -> Problem:
        """A problem from code that JAX cannot trace: NumPy, SciPy, a subprocess.

        `fn(x)` gets float64 and returns `f`, `(f, g)` or `(f, g, h)`, optionally followed by a dict of
        extra outputs. If `vectorized`, `x` and all results have a row for each point. `workers` above 1
        spreads points and runs over that many processes. `options` are `constraints` (SciPy's),
        `equality_tol`, `maximize`, `noisy`, `name`, `optimum` and `solution`.
        """
        for name in options:
            checks.lookup("from_python option", name, _PYTHON_OPTIONS)
        if not callable(fn):
            raise TypeError(f"fn must be a function of x, got {fn!r}.")
        sizes = checks.whole("inequalities", inequalities, 0), checks.whole("equalities", equalities, 0)
        modes = checks.flag("vectorized", vectorized), checks.whole("workers", workers, 1, 1024)
        ranges = as_ranges(options.pop("constraints", None))
        problem = cls(PythonFunction(fn, *sizes, *modes), bounds, **options)
        if ranges:
            problem.objective.constrain(ranges, np.asarray(problem.space.decode(jnp.add(*problem.space.box()) / 2)))
        return problem

    @property
    def dim(self) -> int:
        return self.space.names.size

    def replace(self, **changes: Any) -> Problem:
        """A copy with some arguments changed. `optimum` and `solution` stay unless you give new ones, or None."""
        return dataclasses.replace(self, **changes)

    def _call(self, role: str, function: Any, *arguments: Any) -> Any:
        if isinstance(function, Mapping):
            return {name: self._call(role, item, *arguments) for name, item in function.items()}
        if isinstance(function, list | tuple):
            return [self._call(role, item, *arguments) for item in function]
        if not callable(function):
            raise TypeError(f"{role} must be a function of x, or a list or dict of them, got {function!r}.")
        try:
            return function(*arguments)
        except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
            raise TypeError(_UNTRACEABLE.format(role=role, cause=str(error).splitlines()[0])) from error

    def _constraint(self, role: str, function: Any, extra: list[Any], dtype: np.dtype, *at: Any) -> Any:
        value = [] if function is None else self._call(role, function, *at)
        more = extra and self._call("constraints", extra, self.space.names.pack(at[0], jnp))
        if more and isinstance(value, Mapping):
            if "constraints" in value:
                raise ValueError(f'Rename the {role} "constraints": SciPy\'s constraints are reported under that name.')
            return _flatten(role, {**value, "constraints": more}, dtype)
        return _flatten(role, [value, *more] if more else value, dtype)

    def typed_args(self, dtype: np.dtype) -> Any:
        return jax.tree.map(lambda leaf: as_leaf(leaf, dtype), self.args)

    def model(self, dtype: np.dtype) -> tuple[Model, BlackBox | None]:
        """The problem as it is now. Tracing anew each time is what notices a changed captured value."""
        space, sign = self.space.astype(dtype), -1 if self.maximize else 1
        tolerance = as_leaf(self.equality_tol * 1.0, dtype)
        if isinstance(self.objective, PythonFunction):
            box = BlackBox(self.objective, space.names, sign, self.equality_tol)
            sizes = self.objective.sizes
            signature = Signature(space.names, Names(sizes["g"]), Names(sizes["h"]), self.maximize)
            return Model(space, tolerance, None, box.address, None, signature, self.noisy), box
        names: list[Names] = []
        more_g, more_h = as_functions(self.constraints)

        def values(flat: jax.Array, args: Any, key: Any) -> tuple[jax.Array, ...]:
            at = (space.names.unpack(flat),) + (() if args is None else (args,))
            objective = functools.partial(self._call, "objective", self.objective, *at)
            f = with_usable_key(objective, key) if self.noisy else objective()
            if not isinstance(f, jax.Array | np.ndarray | np.number | float | int) or np.size(f) != 1:
                got = f"shape {np.shape(f)}" if hasattr(f, "shape") else f"a {type(f).__name__}"
                raise ValueError(f"The objective must return one number (a scalar), got {got}. Sum or index it.")
            if jnp.iscomplexobj(f):
                raise TypeError("The objective must return a real number, got a complex one. Take abs or real.")
            g, g_names = self._constraint("inequality", self.inequality, more_g, dtype, *at)
            h, h_names = self._constraint("equality", self.equality, more_h, dtype, *at)
            names.extend([g_names, h_names])
            f = lax.convert_element_type(lax.reshape(f, ()), dtype)
            return -f if self.maximize else f, g, h

        args = self.typed_args(dtype)
        key = abstract_key() if self.noisy else None
        self._check_arity()
        function, captured = trace(values, jax.ShapeDtypeStruct((self.dim,), dtype), args, key)
        signature = Signature(space.names, names[0], names[1], self.maximize)
        return Model(space, tolerance, args, captured, function, signature, self.noisy), None

    def _check_arity(self) -> None:
        arguments = ["x"] + ["args"] * (self.args is not None) + ["key"] * self.noisy
        if inspect.isfunction(self.objective):
            try:
                # The annotations may name what only a type checker imports.
                inspect.signature(self.objective, annotation_format=Format.STRING).bind(*arguments)
            except TypeError as error:
                raise TypeError(
                    f"The objective is called as f({', '.join(arguments)}): {error}. It gets args when args= "
                    "is given, and a key when noisy=True."
                ) from None

    def evaluate(self, x: Any, key: jax.Array | None = None) -> Evaluation:
        """f, g and h at exactly `x`, which is neither clipped nor rounded. `key` is for a noisy objective."""
        flat = self.space.point(x, "x")
        if flat.ndim != 1:
            raise ValueError(f"x must be one point, got shape {flat.shape}.")
        model, box = self.model(checks.float_type(None))
        f: Any
        g: Any
        h: Any
        if model.function is None:
            assert box is not None
            row = box.function.row(box.names, flat)
            f, g, h = row[0], *np.split(row[1:], [model.signature.g.size])
        else:
            key = (run_key(0) if key is None else key) if self.noisy else None
            f, g, h = model.function.as_written(model.captured, jnp.asarray(flat, model.dtype), model.args, key)
            f = model.signature.sign * f
        traced = checks.is_traced((f, g, h))
        if not traced:
            f, g, h = float(f), np.asarray(g), np.asarray(h)
        violation = excess(g, h, self.equality_tol).sum()
        violation = violation if traced else float(violation)
        feasible = (violation == 0) & (f == f)
        return Evaluation(f, model.signature.g.unpack(g), model.signature.h.unpack(h), violation, feasible)
