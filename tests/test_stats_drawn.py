"""A few of the models that benchmarks/glmm_agreement.py checks by the hundred."""

import pytest
from drawn_models import compare_with_plain_r, faults, fit_drawn, plain

import polliscape as ps
from polliscape_bridge import RWarning


@pytest.mark.parametrize("seed", [10, 41])
def test_a_drawn_model_gives_plain_rs_answers(seed, tmp_path):
    result = compare_with_plain_r(seed, tmp_path)
    assert result["gaps"]
    assert not faults(result), result


def test_a_false_peak_under_a_square_root_link_is_never_called_converged():
    drawn = plain("draw_model", 164)
    with pytest.warns(RWarning, match="Use the log link"):
        fit = fit_drawn(drawn)
    assert not fit.converged
    with pytest.raises(ps.StatisticsError, match="not unique"):
        fit.predict(drawn["data"].head())
    with pytest.warns(RWarning, match="Use the log link"):
        assert "lesser peak" in fit_drawn(plain("draw_model", 98), quick=True).route


def test_a_model_that_glmmtmb_cannot_start_gets_advice_that_works():
    drawn = plain("draw_model", 90)
    with pytest.raises(ps.StatisticsError, match=r"cannot fit this model.*scale"):
        fit_drawn(drawn)
    assert ps.stats.glmm("scale(y)[, 1] ~ x + (1|site)", drawn["data"], drawn["family"]).converged
