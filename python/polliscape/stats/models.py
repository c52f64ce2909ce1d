"""Any glmmTMB model, from a pandas or Arrow table."""

import base64
import html
import math
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import chdtrc

from polliscape.errors import InputError
from polliscape.stats.r import call
from polliscape_bridge import RObject

type AnyTable = pd.DataFrame | pa.Table
_PREDICTION_TYPES = ("response", "conditional", "zero", "link")


@dataclass(frozen=True)
class Figure:
    """A picture that shows itself in a notebook."""

    png: bytes

    def save(self, path: str | Path) -> None:
        Path(path).write_bytes(self.png)

    def __repr__(self) -> str:
        return "<Figure: call .save('figure.png')>"

    def _repr_png_(self) -> bytes:
        return self.png

    def _repr_html_(self) -> str:
        encoded = base64.b64encode(self.png).decode()
        return f'<img alt="Plot" style="max-width:100%" src="data:image/png;base64,{encoded}">'


@dataclass(frozen=True, repr=False)
class Diagnostics:
    tests: pd.DataFrame  # test, statistic, p_value
    residuals: np.ndarray  # uniform from 0 to 1 if the model is right
    figure: Figure

    def __repr__(self) -> str:
        return f"DHARMa tests; a small p_value speaks against the model\n{_as_text(self.tests)}"

    def _repr_html_(self) -> str:
        return self.tests.to_html(index=False) + self.figure._repr_html_()


@dataclass(frozen=True, repr=False)
class Effects:
    curves: pd.DataFrame  # curve, the terms, predicted, conf_low, conf_high
    figure: Figure

    def __repr__(self) -> str:
        return repr(self.curves)

    def _repr_html_(self) -> str:
        return self.figure._repr_html_()


@dataclass(frozen=True, repr=False, eq=False)
class GLMM:
    """A fitted model. `glmm` and `load` make one."""

    fit: RObject
    formula: str
    zi: str
    dispersion: str
    family: str
    # component, term, estimate, std_error, z, p_value, conf_low, conf_high
    coefficients: pd.DataFrame
    random_effects: pd.DataFrame  # component, group, term, level, estimate
    random_sd: pd.DataFrame  # component, group, term, sd
    log_likelihood: float
    parameters: int
    rows: int
    sigma: float | None  # the family's dispersion parameter, where it has just one
    converged: bool

    @property
    def aic(self) -> float:
        return 2 * self.parameters - 2 * self.log_likelihood

    def predict(
        self,
        frame: AnyTable,
        type: Literal["response", "conditional", "zero", "link"] = "response",
        *,
        random_effects: bool = True,
    ) -> np.ndarray:
        """One prediction a row; NaN where a predictor is missing.

        "response" is the overall mean, "conditional" the mean without zero inflation, and "zero"
        the probability of an inflated zero. A group unseen in fitting gets a random effect of 0.
        """
        if type not in _PREDICTION_TYPES:
            raise InputError(f"type must be one of {_PREDICTION_TYPES}, found {type!r}.")
        columns = _mentioned(frame, self.formula, self.zi, self.dispersion)
        return call("glmm_predict", self.fit, columns, type, random_effects).predicted.to_numpy()

    def diagnose(self, simulations: int = 250, seed: int = 1) -> Diagnostics:
        """DHARMa's tests and plots of simulated residuals."""
        with _figure_path() as path:
            result = call("glmm_diagnose", self.fit, path, simulations, seed)
            residuals = result["residuals"]["at"].to_numpy()
            return Diagnostics(result["tests"], residuals, Figure(path.read_bytes()))

    def effects(self, terms: str | Sequence[str]) -> Effects:
        """Curves over one column, in its own units, or over one for each value of a second."""
        terms = [terms] if isinstance(terms, str) else list(terms)
        if len(terms) not in (1, 2):
            raise InputError(f"Expected one or two terms, found {len(terms)}.")
        with _figure_path() as path:
            return Effects(call("glmm_effects", self.fit, terms, path), Figure(path.read_bytes()))

    def save(self, path: str | Path) -> None:
        """Write an `.rds` file, which R reads as a plain glmmTMB model."""
        call("glmm_save", self.fit, Path(path).absolute())

    @classmethod
    def load(cls, path: str | Path) -> "GLMM":
        """Read an `.rds` file. It can hold R code, so open only files that you trust."""
        if not Path(path).is_file():
            raise InputError(f"There is no file {path}.")
        return cls(**call("glmm_load", Path(path).absolute()))

    def _heading(self) -> list[str]:
        lines = [f"{self.family} GLMM: {self.formula}"]
        lines += [f"zero inflation: {self.zi}"] * (self.zi != "~0")
        lines += [f"dispersion: {self.dispersion}"] * (self.dispersion != "~1")
        lines += [f"{self.rows:,} rows, AIC {self.aic:.1f}"]
        return lines + ["NOT CONVERGED: do not rely on these estimates"] * (not self.converged)

    def _tables(self) -> list[pd.DataFrame]:
        return [table for table in (self.coefficients, self.random_sd) if len(table)]

    def __repr__(self) -> str:
        return "\n\n".join(["\n".join(self._heading()), *map(_as_text, self._tables())])

    def _repr_html_(self) -> str:
        tables = (
            table.to_html(index=False, float_format="{:.4g}".format) for table in self._tables()
        )
        return f"<p>{'<br>'.join(map(html.escape, self._heading()))}</p>{''.join(tables)}"


load = GLMM.load


def glmm(
    formula: str,
    frame: AnyTable,
    family: str = "gaussian",
    zi: str | None = None,
    dispersion: str | None = None,
    *,
    timeout_s: float | None = None,
) -> GLMM:
    """Fit a generalised linear mixed model with glmmTMB.

    Formulas are in R's notation, such as `"y ~ x + (1|site)"` and `zi="~ x"`; put a column name
    that has spaces in backticks. `family` is gaussian, binomial, poisson, nbinom, beta, ordbeta
    or tweedie, among others.
    """
    zi, dispersion = zi or "~0", dispersion or "~1"
    columns = _mentioned(frame, formula, zi, dispersion)
    return GLMM(**call("glmm_fit", formula, columns, family, zi, dispersion, timeout_s=timeout_s))


def compare(*fits: GLMM) -> pd.DataFrame:
    """Models of the same rows, from the smallest, by AIC and by likelihood-ratio test.

    Each `p_value` tests a model against the one above it, and holds only if that is nested in it.
    """
    if len({(fit.rows, fit.formula.split("~")[0]) for fit in fits}) != 1:
        raise InputError("Models can be compared only on the same response and the same rows.")
    names = ["formula", "zi", "family", "converged", "parameters", "log_likelihood", "aic"]
    table = pd.DataFrame([[getattr(fit, name) for name in names] for fit in fits], columns=names)
    table = table.sort_values("parameters", kind="stable", ignore_index=True)
    added = table.parameters.diff().replace(0, math.nan)
    chi_square = (2 * table.log_likelihood.diff()).clip(lower=0)
    return table.assign(
        delta_aic=table.aic - table.aic.min(),
        chi_square=chi_square,
        p_value=chdtrc(added, chi_square),
    )


def _mentioned(frame: AnyTable, *formulas: str) -> AnyTable:
    """The columns that the formulas might use; the rest need not be of a type that R can hold."""
    if not isinstance(frame, pd.DataFrame | pa.Table):
        raise InputError(f"Expected a pandas or Arrow table, found {type(frame).__name__}.")
    text = " ".join(formulas)
    if "." in text.replace("~", " ").replace("+", " ").split() or "\\" in text:
        return frame
    if isinstance(frame, pa.Table):
        return frame.select([name for name in frame.column_names if name in text] or [0])
    return frame.loc[:, [str(name) in text or at == 0 for at, name in enumerate(frame.columns)]]


def _as_text(table: pd.DataFrame) -> str:
    return table.to_string(index=False, float_format="{:.4g}".format)


@contextmanager
def _figure_path() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder) / "figure.png"
