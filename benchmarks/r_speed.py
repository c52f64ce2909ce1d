"""The R side: the published GLMM, a large table to R and back, and the cost of a call."""

import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
from measure import ROOT, scratch, seconds, show

import polliscape as ps
from polliscape.datasets.sources import CROPPOL, CROPPOL_FOLDER, fetch
from polliscape_bridge.installation import worker_environment


def large_table(rows: int = 1_000_000) -> pd.DataFrame:
    generator = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "importance": generator.random(rows),
            "row": generator.integers(0, 19, rows),
            "cover": pd.Categorical(generator.choice(["Crops", "Grass", "Tree"], rows)),
            "site": "site " + pd.Series(generator.integers(0, 3000, rows)).astype("str"),
        }
    )


def by_rpy2() -> float:
    from rpy2 import robjects
    from rpy2.robjects import pandas2ri

    with (robjects.default_converter + pandas2ri.converter).context():
        return seconds(robjects.r["identity"], large_table().astype({"site": object}))


if __name__ == "__main__" and sys.argv[1:] == ["rpy2"]:  # in a process of its own, as it embeds R
    print(by_rpy2())
elif __name__ == "__main__":
    table = large_table()
    ps.stats.call("identity", table.head())
    ours, call_s = (
        seconds(ps.stats.call, "identity", table, repeats=5),
        seconds(ps.stats.call, "identity", table.head(), repeats=30),
    )
    theirs = float(
        subprocess.check_output([sys.executable, __file__, "rpy2"], env=worker_environment())
    )
    show(
        "A million rows to R and back",
        [
            {
                "ours_s": ours,
                "rpy2_s": theirs,
                "times": theirs / ours,
                "small_call_ms": 1000 * call_s,
            }
        ],
    )
    with scratch() as folder, zipfile.ZipFile(fetch(CROPPOL)) as archive:
        pixels = archive.extract(f"{CROPPOL_FOLDER}df_features_visualization.csv", folder)
        subprocess.run(["Rscript", "benchmarks/glmm.R", pixels], cwd=ROOT, check=True)
