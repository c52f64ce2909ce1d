"""The locality score on CropPol (5 shuffles of 10 folds), and the two networks' speeds."""

import numpy as np
import pandas as pd
from measure import scratch, seconds, show

import polliscape as ps
from polliscape.datasets.croppol import load_croppol


def network_speeds() -> dict[str, float]:
    sites = load_croppol()
    y, default = sites.table.log_visits, ps.VisitationCNN(random_state=0)
    paper = ps.VisitationCNN("paper", epochs=1).fit(sites.patches[:2], y[:2])
    training_s = seconds(default.fit, sites.patches, y, ps.find_localities(sites.table), repeats=3)
    cover = np.tile(sites.patches[0], (1, 28, 28))
    sliding = 514**2 / seconds(default.predict_windows, cover, repeats=3)
    by_patch = 20**2 / seconds(paper.predict_windows, cover[:, :38, :38], repeats=3)
    return {
        "training_s": training_s,
        "cells_per_s": sliding,
        "paper_cells_per_s": by_patch,
        "times": sliding / by_patch,
    }


if __name__ == "__main__":
    show("The default CNN", [network_speeds()])
    with scratch() as folder:
        # Shuffles 0 to 4. The defaults were chosen on shuffles 100 to 102.
        study = {
            "sites": {"dataset": "croppol"},
            "visitation": {"shuffles": 5},
            "importance": {"explain": False},
        }
        ps.run_study(study, folder / "out", quiet=True)
        scores = pd.read_csv(folder / "out/visitation/scores.csv")
        show(
            "Locality scores",
            scores.filter(regex="model|spearman|rmse$|ratio|study$|coverage").to_dict("records"),
        )
