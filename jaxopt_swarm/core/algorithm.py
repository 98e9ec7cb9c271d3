"""The protocol that every algorithm follows, built-in or not."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self

from jax import Array

from .arrays import choose, choose_rows, put, take
from .backend import materialize, only_if
from .context import Context
from .model import Model
from .ranking import Fit
from .settings import Settings


class Population(NamedTuple):
    """Points and their fits: the whole state of many algorithms."""

    x: Array
    fit: Fit

    def improved(self, ctx: Context, x: Array, fit: Fit, ties: bool = False) -> Population:
        """Each member replaced by its trial where that is better, or with `ties`, not worse."""
        wins = ~ctx.better(self.fit, fit) if ties else ctx.better(fit, self.fit)
        return Population(choose_rows(wins, x, self.x), choose(wins, fit, self.fit))

    def replaced(self, i: Array, point: Population, where: Array) -> Population:
        """With `point` as member i, if `where`."""
        return only_if(where, lambda old: put(old, i, materialize(choose(where, point, take(old, i)))), self)

    def in_turn(self, ctx: Context, trial: Callable[[Array, Population, Context], Array]) -> tuple[Population, Context]:
        """Member by member, `trial(i, population, ctx)` is evaluated and replaces member i if better."""

        def turn(i: Array, carry: tuple[Population, Context]) -> tuple[Population, Context]:
            members, ctx = carry
            ctx, sample = ctx.sample(trial(i, members, ctx))
            better = ctx.better(sample.fit, take(members.fit, i))
            return members.replaced(i, Population(sample.z, sample.fit), better), ctx

        return ctx.loop(len(self.x), len(self.x), turn, (self, ctx))


class Algorithm(Settings):
    """Subclass this, declare settings as annotated fields, and write `init` and `step` for one run.

    The engine adds batching, the budget, constraints, integers, NaN handling and history. The state is
    any pytree of arrays, and keeps its shapes from step to step.
    """

    # Fixed coordinates at the end of a point do not change how the others move, so the engine may add some
    # to fill the processor's vectors. Subclasses do not inherit this.
    coordinatewise: ClassVar[bool] = False

    def init(self, ctx: Context, key: Array) -> tuple[Any, Context]:
        """The first state. By default a uniform `Population` of `self.population` members."""
        ctx, x, fit = ctx.populate(key, self.first_evaluations)
        return Population(x, fit), ctx

    def step(self, state: Any, ctx: Context, key: Array) -> tuple[Any, Context]:
        raise NotImplementedError(f"{type(self).__name__} must define step(self, state, ctx, key).")

    @property
    def first_evaluations(self) -> int:
        """The size of the first population. A smaller budget is refused."""
        return getattr(self, "population", 1)

    def sized(self, model: Model, max_evals: int) -> Self:
        """The algorithm with any sizes that depend on the problem or the budget filled in."""
        return self

    def members(self, state: Any) -> Population | None:
        """The present population, for repair and polish to work on. By default the state's `x` and `fit`."""
        return Population(state.x, state.fit) if hasattr(state, "x") and hasattr(state, "fit") else None

    def with_members(self, state: Any, members: Population) -> Any:
        """The state with `members` in place of what `self.members` gave."""
        return state._replace(x=members.x, fit=members.fit)

    def positions(self, state: Any) -> Array | None:
        """What `populations=True` records. By default the state's `x`."""
        return getattr(state, "x", None)

    def info(self, state: Any) -> dict[str, Array]:
        """Scalars to report for each run, in `Result.info`."""
        return {}
