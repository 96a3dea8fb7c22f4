"""What the estimators share: a safe `fit`, access to rows, and the saved form."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar, SupportsIndex

from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning

# The project's only private import from scikit-learn; other modules take these names from here.
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from skposs._data.columns import Columns
from skposs._data.dask_rows import gathered, rows_of
from skposs._data.rows import Rows
from skposs._data.threads import single_threaded_blas
from skposs._data.training import training_rows
from skposs._data.validation import check_table, check_weights, feature_names
from skposs._extras import import_extra
from skposs._mixture.em import Fit
from skposs._saving import blank
from skposs._saving.records import from_plain, to_plain
from skposs._saving.upgrade import FORMAT_VERSION, upgraded
from skposs._typing import Table

__all__ = ["COUNT_OR_AUTO", "Interval", "MixtureEstimator", "SavedEstimator", "StrOptions"]

COUNT_OR_AUTO = [Interval(Integral, 1, None, closed="left"), StrOptions({"auto"})]


class SavedEstimator(BaseEstimator):
    """Base of all estimators: a `fit` that fails changes nothing, and saved models keep loading."""

    @contextmanager
    def _safely(self) -> Iterator[None]:
        """Check the parameters, then run the body of `fit`; on failure, restore the earlier fit."""
        self._validate_params()
        earlier = dict(vars(self))
        try:
            yield
        except BaseException:
            self.__dict__ = earlier
            raise

    def __getstate__(self) -> dict[str, Any]:
        state = {name: gathered(value) for name, value in super().__getstate__().items()}
        return {**to_plain(state), "_format_version": FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        version = state.pop("_format_version")
        super().__setstate__(from_plain(upgraded(type(self), state, version)))

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        if not type(self).__module__.startswith("skposs."):
            return super().__reduce_ex__(protocol)
        # By its public name, so that the class's file is free to move.
        return blank, (type(self).__name__,), self.__getstate__()


class MixtureEstimator(SavedEstimator):
    """Base of those that fit a mixture. A fitted one has `_columns`, its working coordinates."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "max_iter": [Interval(Integral, 1, None, closed="left")],
        "tol": [Interval(Real, 0, None, closed="left")],
        "random_state": ["random_state"],
        "n_jobs": [
            Interval(Integral, 1, None, closed="left"),
            Interval(Integral, None, -1, closed="right"),
            None,
        ],
        "verbose": ["verbose"],
    }

    max_iter: int
    tol: float
    random_state: Any
    n_jobs: int | None
    verbose: bool
    _columns: Columns

    @contextmanager
    def _fitting(self) -> Iterator[Callable[..., Rows]]:
        """Surround the body of `fit`; yield `training_rows` with threads and a progress bar."""
        with self._safely(), single_threaded_blas(), ExitStack() as stack:
            on_pass = None
            if self.verbose:
                tqdm = import_extra("tqdm.auto", "progress").tqdm
                bar = tqdm(desc=f"{type(self).__name__}.fit", unit=" passes")
                on_pass = stack.enter_context(bar).update
            yield partial(self._training_rows, on_pass=on_pass)

    def _training_rows(self, *args: Any, **options: Any) -> Rows:
        return training_rows(*args, n_jobs=self.n_jobs, names=feature_names(self), **options)

    def _report_convergence(self, fit: Fit) -> None:
        """Set `n_iter_` and `converged_` from the EM run that gave the returned model."""
        self.n_iter_, self.converged_ = fit.n_iter, bool(fit.converged)
        if not self.converged_:
            warnings.warn(
                f"EM did not converge in max_iter={self.max_iter} iterations. Raise max_iter "
                "or tol.",
                ConvergenceWarning,
                stacklevel=3,
            )

    def _rows(self, X: Table, sample_weight: Any = None) -> Rows:
        """Validate new rows and put them in the fitted working coordinates."""
        check_is_fitted(self)
        X = check_table(self, X, reset=False)
        weights = check_weights(sample_weight, X.shape[0])
        return rows_of(X)(X, self._columns, weights, n_jobs=self.n_jobs)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "_columns" in vars(self)
