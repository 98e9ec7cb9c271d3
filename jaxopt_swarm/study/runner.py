"""Problems times algorithms times runs, resumable on disk."""

import contextlib
import dataclasses
import functools
import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..core import checks
from ..core.algorithm import Algorithm
from ..core.model import Model
from ..core.problem import Problem
from ..core.settings import Settings
from ..engine.family import share
from ..engine.job import as_algorithm, check_options
from ..engine.meshes import own_layout
from ..engine.minimize import compile_runs
from ..engine.threads import compiled_ahead
from ..engine.workers import progress_bar
from . import fingerprint
from .bias import audit
from .loading import configured, explain, load_problem
from .resuming import still_valid
from .scales import scales_of
from .store import Cell, Store, arguments

if TYPE_CHECKING:
    from .comparison import Comparison


def _labelled(kind: str, entries: Any, make: Callable[[Any], Any], label: Callable[[Any], str]) -> dict[str, Any]:
    if isinstance(entries, Mapping):
        pairs = [(str(name), make(entry)) for name, entry in entries.items()]
    else:
        pairs = [(label(made), made) for made in map(make, entries if isinstance(entries, list | tuple) else [entries])]
    if not pairs:
        raise ValueError(f"A study needs at least one {kind}.")
    require_distinct(kind, [name for name, _ in pairs])
    return dict(pairs)


def require_distinct(kind: str, labels: list[str]) -> None:
    lowered = [label.lower() for label in labels]
    if len(set(lowered)) < len(lowered):
        twice = next(label for label in labels if lowered.count(label.lower()) > 1)
        raise ValueError(f"Two {kind}s are both called {twice!r}. Give them different labels.")


def settings_for(algorithm: str, labels: list[str], settings: Mapping[str, Any]) -> dict[str, Any]:
    """A problem's settings for one algorithm: those for all, then the table under its own label."""
    tables = {checks.lookup("algorithm", k, labels): v for k, v in settings.items() if isinstance(v, Mapping)}
    return {k: v for k, v in settings.items() if not isinstance(v, Mapping)} | dict(tables.get(algorithm, {}))


def _plain(value: Any) -> Any:
    """Settings as JSON data."""
    if isinstance(value, Settings):
        fields = {field.name: _plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
        return {"name": type(value).__name__, "code": fingerprint.of_code(type(value)), **fields}
    return value if value is None or isinstance(value, bool | int | float | str) else fingerprint.of_code(value)


class Study:
    """Every algorithm on every problem, at equal evaluations unless `max_iters` says otherwise.

    Args:
        problems: A list of `Problem`s or names, or a dict of them by label.
        algorithms: Likewise.
        rivals: CSV files with the runs of outside algorithms; see `read_rivals`.
        audit: Also run the bias audit on each algorithm.
        unequal_budgets: Allow tests between algorithms that had different numbers of evaluations.
        overrides: By problem label, options that differ there. Its entry "settings" changes all
            algorithms, or in a nested table by label, one.
        options: Those of `minimize`, such as `max_evals`.
    """

    def __init__(
        self,
        problems: Any,
        algorithms: Any,
        *,
        runs: int = 30,
        seed: int = 0,
        rivals: Sequence[str | Path] = (),
        audit: bool = True,
        unequal_budgets: bool = False,
        overrides: Mapping[str, Mapping[str, Any]] | None = None,
        **options: Any,
    ) -> None:
        check_options(options, "runs", "seed", "batch_size", "rivals", "audit", "unequal_budgets", "overrides")
        self.problems: dict[str, Problem] = _labelled("problem", problems, self._as_problem, lambda p: p.name)
        self.algorithms: dict[str, Algorithm] = _labelled(
            "algorithm", algorithms, as_algorithm, lambda a: type(a).__name__
        )
        self.options: dict[str, Any] = {
            "runs": checks.whole("runs", runs),
            "seed": checks.seed(seed),
        } | options
        self.overrides = {
            checks.lookup("problem", name, self.problems): dict(o) for name, o in (overrides or {}).items()
        }
        self.rivals = [rivals] if isinstance(rivals, str | Path) else list(rivals)
        self.audit, self.unequal_budgets = audit, unequal_budgets
        self.cells = {(p, a): self._cell(p, a) for a in self.algorithms for p in self.problems}

    @staticmethod
    def _as_problem(entry: Any) -> Problem:
        if not isinstance(entry, str | Problem):
            raise TypeError(f"problems must hold js.Problems or names, got {entry!r}.")
        return load_problem(entry, {}) if isinstance(entry, str) else entry

    @classmethod
    def from_file(cls, path: str | Path, **changes: Any) -> Study:
        """The study that a TOML file describes. `changes` replace its top-level keys."""
        from .spec import read_study

        return cls(**read_study(Path(path), changes))

    def _cell(self, problem: str, algorithm: str) -> tuple[Algorithm, dict[str, Any]]:
        options = self.options | self.overrides.get(problem, {})
        settings = settings_for(algorithm, list(self.algorithms), options.pop("settings", {}))
        check_options(options, "runs", "seed", "batch_size")
        return configured(self.algorithms[algorithm], settings), options

    def _models(self, failures: dict[Cell, str]) -> dict[str, Model]:
        models = {}
        for label, problem in self.problems.items():
            dtype = (self.options | self.overrides.get(label, {})).get("dtype")
            try:
                models[label] = problem.model(checks.float_type(dtype))[0]
            except Exception as error:
                failures |= {(label, algorithm): explain(error) for algorithm in self.algorithms}
        return models

    def _identities(self, models: dict[str, Model]) -> dict[Cell, Any]:
        """Everything that decides a cell's numbers."""
        definitions = {label: fingerprint.of_problem(self.problems[label], model) for label, model in models.items()}
        plain = {label: _plain(algorithm) for label, algorithm in self.algorithms.items()}
        identities: dict[Cell, Any] = {}
        for p in self.problems:
            for a in self.algorithms:
                algorithm, options = self.cells[p, a]
                given = {name: _plain(value) for name, value in options.items() if value is not None}
                identities[p, a] = given | {
                    "problem definition": definitions.get(p),
                    "algorithm": _plain(algorithm) if "settings" in self.overrides.get(p, {}) else plain[a],
                    "dtype": checks.float_type(options.get("dtype")).name,
                }
        identities |= {(a,): {"algorithm": plain[a]} for a in self.algorithms if self.audit}
        return {cell: json.loads(json.dumps(identity)) for cell, identity in identities.items()}

    def _read_rivals(self, models: dict[str, Model]) -> Any:
        if not self.rivals:
            return None
        import pandas as pd

        from .rivals import read_rivals

        constrained = {label: label in models and models[label].constraints > 0 for label in self.problems}
        runs = pd.concat([read_rivals(path, constrained) for path in self.rivals], ignore_index=True)
        require_distinct("algorithm", [*self.algorithms, *runs.algorithm.unique()])
        return runs

    def _outcomes(self, todo: list[Cell], models: dict[str, Model]) -> Iterator[tuple[Cell, Any]]:
        """Each cell's result or exception. Later cells compile on other threads while one runs."""
        shared, groups = share(models), defaultdict(list)
        for cell in todo:
            groups[cell[-1], shared[cell[0]].function if len(cell) == 2 else "audit"].append(cell)

        def ready(cell: Cell) -> Callable[[], Any]:
            if len(cell) == 1:
                return functools.partial(audit, self.algorithms[cell[0]])
            (algorithm, options), model = self.cells[cell[0], cell[1]], shared[cell[0]]
            return functools.partial(
                compile_runs(self.problems[cell[0]], algorithm, model if model.function else None, **options),
                progress=False,
            )

        def attempt(function: Callable[..., Any], *arguments: Any) -> Any:
            try:
                return function(*arguments)
            except Exception as error:
                return error

        for prepared in compiled_ahead(lambda cells: {cell: attempt(ready, cell) for cell in cells}, groups.values()):
            for cell, solve in prepared.items():
                yield cell, solve if isinstance(solve, Exception) else attempt(solve)

    @own_layout()
    def run(
        self,
        out: str | Path | None = None,
        *,
        overwrite: bool = False,
        same_code: bool = False,
        progress: bool | None = None,
    ) -> "Comparison":
        """Run the cells that `out` lacks, and store each as it ends. Without `out`, nothing is stored.

        A cell that fails is listed in the comparison's `missing`, and tried again the next time.
        With `same_code` you vouch for the code of cells that another version of Python or JAX stored.
        """
        from .comparison import Comparison

        failures: dict[Cell, str] = {}
        models = self._models(failures)
        identities, rivals = self._identities(models), self._read_rivals(models)
        store = None if out is None else Store(out)
        with store.locked() if store else contextlib.nullcontext():
            found, stamps = still_valid(store, identities, failures, overwrite, same_code) if store else ({}, {})
            scales = scales_of(found, models)

            def record() -> None:
                if store:
                    settings = {"unequal_budgets": self.unequal_budgets, "scales": scales}
                    store.write_manifest(identities | stamps, failures, rivals, **settings)

            record()
            todo = [cell for cell in identities if cell not in found and cell not in failures]
            with progress_bar(progress) as show:
                for count, (cell, outcome) in enumerate(self._outcomes(todo, models) if todo else (), 1):
                    if isinstance(outcome, Exception):
                        failures[cell] = explain(outcome)
                        record()
                    else:
                        found[cell] = outcome
                        sizes = scales_of({c: found[c] for c in found if c[0] == cell[0]}, models)
                        if any(size != scales.get(problem, 1) for problem, size in sizes.items()):
                            scales |= sizes
                            record()  # now, as the study may be killed and then reported on
                        if store:
                            store.write(cell, identities[cell], outcome)
                    show(count / len(todo))
        ordered = {cell: found[cell] for cell in identities if cell in found}
        return Comparison(
            **arguments(ordered, failures, rivals, self.unequal_budgets),
            scales=scales,
            manifest=store.manifest() if store else None,
        )
