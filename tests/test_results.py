"""The results folder loses nothing, shows nothing stale, and tells nothing of this machine."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import rasterio
from conftest import read_raster, write_raster, write_text
from filelock import FileLock

import polliscape as ps

TOTAL = "service/all_land/total.tif"


@pytest.fixture
def run(tmp_path):
    def run(level=0.25, species="Bee", out=tmp_path / "out", source=None, **options):
        source = source or write_raster(
            tmp_path / "source.tif", np.full((64, 64), level, np.float32)
        )
        study = {"species": [{"name": species, "source": source, "foraging_distance_m": 1000.0}]}
        return ps.run_study(study, out, quiet=True, **options).parent

    return run


def test_files_that_are_not_ours_are_never_replaced(run, tmp_path):
    (out := tmp_path / "out").mkdir()
    write_text(out / "report.html", "mine")
    with pytest.raises(ps.InputError, match=r"report\.html is not a file that we wrote"):
        run()
    notes = (out / "report.html").rename(out / "notes.html")
    run()
    with pytest.raises(ps.InputError, match="results of `polliscape run`"):
        run(command="service")
    with pytest.raises(ps.InputError, match="is a result that this run would replace"):
        run(source=out / TOTAL)
    edited = write_text(out / "service/summary.csv", "my edits")
    with pytest.raises(ps.InputError, match="has changed since we wrote it"):
        run()
    assert (notes.read_text(), edited.read_text()) == ("mine", "my edits")
    edited.unlink()
    run()
    assert "mean_service" in edited.read_text()
    assert not (out / "earlier").exists()


def test_two_runs_cannot_share_a_folder(run, tmp_path):
    with (
        FileLock(tmp_path / "out/.polliscape/lock"),
        pytest.raises(ps.InputError, match="Another run"),
    ):
        run()


@pytest.mark.parametrize("command", ["run", "service"])
def test_asking_for_another_species_loses_nothing(run, command):
    out = run(0.25, "Osmia", command=command)
    report = (out / "report.html").read_bytes()
    run(0.75, "Bombus", command=command)
    (earlier,) = (out / "earlier").iterdir()
    assert (earlier / "report.html").read_bytes() == report
    for path in filter(Path.is_file, earlier.rglob("*")):  # or an edit to one would change both
        live = out / path.relative_to(earlier)
        assert not (live.exists() and live.samefile(path))
    assert read_raster(earlier / "service/all_land/osmia.tif").mean() == pytest.approx(0.25)
    assert (out / "service/all_land/osmia.tif").exists() == (command != "run")
    assert read_raster(out / TOTAL).mean() == pytest.approx(0.75)
    run(0.5, "Bombus", command=command)
    assert len(list((out / "earlier").iterdir())) == 1


def test_a_giss_overviews_do_not_outlive_the_map(run):
    out = run(0.25)
    small = write_raster(out / f"{TOTAL}.ovr", np.full((8, 8), 0.25, np.float32))
    write_text(out / f"{TOTAL}.aux.xml", "<PAMDataset></PAMDataset>")

    def zoomed_out():
        with rasterio.open(out / TOTAL) as file:
            return file.read(1, out_shape=(8, 8)).mean()

    run(0.25)
    assert small.exists()
    run(0.75)
    assert zoomed_out() == pytest.approx(0.75)
    assert sorted(path.name for path in out.rglob("total.tif.*") if "earlier" in path.parts) == [
        "total.tif.aux.xml",
        "total.tif.ovr",
    ]


@pytest.mark.parametrize("how", ["copied", "zipped", "without hidden files", "empty manifest"])
def test_a_folder_that_has_travelled_still_works(run, tmp_path, how):
    out, copy = run(0.25), tmp_path / "copy"
    if how == "zipped":
        zipfile.ZipFile(shutil.make_archive(tmp_path / "a", "zip", out)).extractall(copy)
    else:
        ignore = shutil.ignore_patterns(".*") if "hidden" in how else None
        shutil.copytree(out, copy, copy_function=shutil.copyfile, ignore=ignore)
    if how == "empty manifest":
        write_text(copy / ".polliscape/manifest.json", "")
    run(0.75, out=copy)
    assert read_raster(copy / TOTAL).mean() == pytest.approx(0.75)
    assert read_raster(out / TOTAL).mean() == pytest.approx(0.25)
    # With no record of what we wrote, a file might hold the user's edits, so it is kept.
    assert (copy / "earlier").exists() == (how not in ("copied", "zipped"))


def test_an_edit_of_the_same_size_is_seen_in_a_copy(run, tmp_path):
    copy = shutil.copytree(run(), tmp_path / "copy", copy_function=shutil.copyfile)
    table = copy / "service/summary.csv"
    table.write_bytes(table.read_bytes().replace(b"Bee", b"Fly"))
    with pytest.raises(ps.InputError, match="has changed since we wrote it"):
        run(out=copy)


def test_nothing_that_gets_passed_on_holds_a_local_path(run, tmp_path):
    out = run()
    assert json.loads((out / "provenance.json").read_text())["inputs"].keys() == {"source.tif"}
    for path in filter(lambda each: each.is_file(), out.rglob("*")):
        assert str(tmp_path).encode() not in path.read_bytes(), path


def test_a_faulty_study_leaves_no_folder(run, tmp_path):
    with pytest.raises(ps.InputError, match="from 0 to 1"):
        run(7.0)
    assert not (tmp_path / "out").exists()
