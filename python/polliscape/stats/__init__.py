"""The R statistics, from Python."""

from polliscape.stats.fitting import compare, glmm
from polliscape.stats.importance import ImportanceAnalysis, analyse_importance
from polliscape.stats.models import GLMM, load
from polliscape.stats.r import call, versions
from polliscape.stats.results import Figure

__all__ = [
    "GLMM",
    "Figure",
    "ImportanceAnalysis",
    "analyse_importance",
    "call",
    "compare",
    "glmm",
    "load",
    "versions",
]
