import json
import os
import resource
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from conftest import polliscape, read_raster, write_raster, write_text
from test_service import brute_force_mean, flat_distances

import polliscape as ps
from polliscape.io.cover import COVERS
from polliscape.io.workers import connect
from polliscape.service.lonsdorf.job import LonsdorfJob

SCORES = np.array(
    [[0.05, 0.1, 0.05, 0.05], [0.9, 0.3, 0.9, 0.1], [0.3, 0.9, 0.3, 0.8], [0, 0, 0, 0]]
)
GUILDS = (
    "SPECIES,nesting_suitability_cavity_index,nesting_suitability_ground_index,foraging_activity_spring_index,"
    "foraging_activity_summer_index,alpha,relative_abundance\nOsmia,1,0,1,0.25,150,1\nBombus,0.5,1,1,1,400,1\n"
)
FARM = {
    "crop_type": "bean",
    "half_sat": 0.2,
    "fr_spring": 0.9,
    "fr_summer": 0.2,
    "n_cavity": 0.1,
    "n_ground": 0.2,
    "p_dep": 0.6,
    "p_managed": 0.1,
}
CLASSES = (
    np.random.default_rng(0).integers(1, 5, (10, 12), dtype=np.int16).repeat(4, 0).repeat(4, 1)
)


def cells(top, left, bottom, right):
    return shapely.box(4e5 + 30 * left, 3e5 - 30 * bottom, 4e5 + 30 * right, 3e5 - 30 * top)


def farms_file(path, shapes, seasons, crs=27700):
    gpd.GeoDataFrame({**FARM, "season": seasons}, geometry=shapes, crs=27700).to_crs(crs).to_file(
        path
    )
    return path


def biophysical(path, key, names, scores):
    columns = [
        "nesting_cavity_availability_index",
        "nesting_ground_availability_index",
        "floral_resources_spring_index",
        "floral_resources_summer_index",
    ]
    pd.DataFrame(scores, pd.Index(names, name=key), columns).to_csv(path)
    return path


@pytest.fixture
def inputs(tmp_path):
    return {
        "landcover": write_raster(tmp_path / "land.tif", CLASSES, cell=30),
        "biophysical": biophysical(tmp_path / "bio.csv", "lucode", [1, 2, 3, 4], SCORES),
        "guilds": write_text(tmp_path / "guilds.csv", GUILDS),
        "farms": farms_file(
            tmp_path / "farms.gpkg",
            [cells(5, 5, 15, 15), cells(25, 30, 33, 40)],
            ["spring", "summer"],
        ),
    }


def rasters(result):
    return {name: read_raster(path) for name, path in result.rasters.items()}


def assert_same(first, second):
    assert list(first.rasters) == list(second.rasters)
    np.testing.assert_allclose(
        list(rasters(first).values()), list(rasters(second).values()), atol=2e-6
    )


def test_invests_own_results_through_its_parameter_file(shared, tmp_path):
    folder = shared / "reference/invest"
    files = {
        "landcover_raster_path": "landcover.tif",
        "landcover_biophysical_table_path": "biophysical.csv",
        "guild_table_path": "guilds.csv",
        "farm_vector_path": "farms.gpkg",
    }
    arguments = {key: os.path.relpath(folder / name, tmp_path) for key, name in files.items()}
    run = polliscape(
        "lonsdorf",
        write_text(tmp_path / "a.invs.json", json.dumps({"args": arguments})),
        "--out",
        tmp_path / "out",
    )
    assert run.returncode == 0, run.stderr
    expected = sorted((folder / "expected").glob("*.tif"))
    assert [path.name for path in expected] == sorted(
        path.name for path in (tmp_path / "out").glob("*.tif")
    )
    for path in expected:
        np.testing.assert_allclose(
            read_raster(tmp_path / "out" / path.name), read_raster(path), atol=1e-6
        )
    farms = pd.DataFrame(gpd.read_file(tmp_path / "out/farm_results.shp").drop(columns="geometry"))
    pd.testing.assert_frame_equal(
        farms, pd.read_csv(folder / "expected/farm_results.csv"), atol=1e-6, check_dtype=False
    )


@pytest.mark.parametrize("lone_flower", [False, True])
def test_abundance_equals_the_equations_by_brute_force(inputs, tmp_path, lone_flower):
    classes = CLASSES.copy()
    if lone_flower:  # where single precision is not enough
        classes[:, 12:], classes[20, 44] = 4, 2
    write_raster(inputs["landcover"], classes, cell=30)
    found = rasters(ps.lonsdorf(**inputs | {"farms": None}, out=tmp_path / "out"))
    cavity, _, spring, summer = np.moveaxis(SCORES[classes - 1], -1, 0)
    distances_m = flat_distances(classes.shape, 30, 30)
    flowers = brute_force_mean(0.8 * spring + 0.2 * summer, distances_m, 150)
    supply = flowers * cavity * 0.5
    abundance = (
        0.8 * spring / np.maximum(flowers, 1e-300) * brute_force_mean(supply, distances_m, 150)
    )
    np.testing.assert_allclose(found["pollinator_supply_osmia"], supply, atol=1e-6)
    np.testing.assert_allclose(found["pollinator_abundance_osmia_spring"], abundance, atol=2e-6)


def test_each_farm_uses_its_own_season(inputs, tmp_path):
    result = ps.lonsdorf(**inputs, out=tmp_path / "out")
    found = rasters(result)
    spring, summer = (
        found["total_pollinator_abundance_spring"][5:15, 5:15],
        found["total_pollinator_abundance_summer"][25:33, 30:40],
    )
    np.testing.assert_allclose(result.farms.p_abund, [spring.mean(), summer.mean()], rtol=1e-6)
    wild = spring * 0.8 / (0.2 * (1 - 2 * spring) + spring)
    assert result.farms.y_tot[0] == pytest.approx(1 - 0.6 * (1 - np.minimum(0.1 + wild, 1).mean()))


def test_tiles_and_the_scale_of_abundances_change_nothing(inputs, tmp_path):
    options = {"credit": True, "priority": 2}
    whole = ps.lonsdorf(**inputs, **options, out=tmp_path / "whole")
    write_text(inputs["guilds"], GUILDS.replace(",1\n", ",0.5\n"))
    tiled = LonsdorfJob.prepare(**inputs, **options).run(
        ps.Destination(tmp_path / "tiled", tile_side=16)
    )
    assert_same(whole, tiled)
    np.testing.assert_allclose(whole.farms.y_tot, tiled.farms.y_tot, atol=1e-6)


def test_the_nodata_tag_changes_nothing(inputs, tmp_path):
    hole = np.zeros(CLASSES.shape, bool)
    hole[18:, :25], hole[30, 10] = True, False  # with an island
    results = []
    for at, (value, tag) in enumerate([(0, 0), (np.nan, None), (-9999, -9999), (-3.4e38, None)]):
        write_raster(
            inputs["landcover"], np.float32(np.where(hole, value, CLASSES)), cell=30, nodata=tag
        )
        results.append(ps.lonsdorf(**inputs, out=tmp_path / str(at)))
        assert_same(results[0], results[-1])
    np.testing.assert_array_equal(
        np.isfinite(rasters(results[0])["total_pollinator_abundance_spring"]), ~hole
    )


def test_awkward_farms(inputs, tmp_path):
    shapes = [
        shapely.force_3d(cells(5, 5, 15, 15), 20),
        shapely.MultiPolygon([cells(10, 10, 20, 20), cells(30, 30, 32, 32)]),
        cells(1.1, 1.1, 1.2, 1.2),
        cells(900, 900, 910, 910),
    ]
    with pytest.warns(ps.PolliscapeWarning, match="empty results: 3, 4"):
        farms = ps.lonsdorf(
            **inputs | {"farms": farms_file(tmp_path / "b.gpkg", shapes, ["Spring"] * 4, 4326)},
            out=tmp_path / "out",
        ).farms
    np.testing.assert_allclose(farms.crop_ha, np.array([100, 104, 0, 0]) * 0.09)
    assert farms.y_tot.isna().tolist() == [False, False, True, True]


def test_faults_are_listed_together_before_any_work(inputs, tmp_path):
    write_raster(
        inputs["landcover"],
        np.int16(np.where(np.indices(CLASSES.shape)[0] < 2, 77, CLASSES)),
        cell=30,
    )
    with pytest.raises(
        ps.InputError, match=r"(?s)2 faults.*77 \(96 cells\).*'winter' is none of spring, summer"
    ):
        ps.lonsdorf(
            **inputs | {"farms": farms_file(tmp_path / "b.gpkg", [cells(1, 1, 5, 5)], ["winter"])},
            out=tmp_path / "out",
        )
    assert not (tmp_path / "out").exists()


def test_a_range_far_beyond_the_map_gives_its_plain_mean(inputs, tmp_path):
    write_text(inputs["guilds"], GUILDS.replace(",150,", ",1e9,"))
    cavity, _, spring, summer = np.moveaxis(SCORES[CLASSES - 1], -1, 0)
    supply = rasters(ps.lonsdorf(**inputs | {"farms": None}, out=tmp_path / "out"))[
        "pollinator_supply_osmia"
    ]
    np.testing.assert_allclose(
        supply, 0.5 * cavity * np.mean(0.8 * spring + 0.2 * summer), atol=1e-6
    )


def test_pure_fractions_give_what_classes_give(inputs, tmp_path):
    percent = np.uint8(100 * (np.arange(1, 10)[:, None, None] == CLASSES))
    fractions = {
        "landcover": write_raster(tmp_path / "cover.tif", percent, cell=30, names=COVERS),
        "biophysical": biophysical(
            tmp_path / "covers.csv", "cover", COVERS, np.pad(SCORES, ((0, 5), (0, 0)))
        ),
    }
    by_class, by_cover = (
        ps.lonsdorf(**each, credit=True, out=tmp_path / str(at))
        for at, each in enumerate((inputs, inputs | fractions))
    )
    assert_same(by_class, by_cover)
    np.testing.assert_allclose(by_class.credit.credit, by_cover.credit.credit, rtol=1e-5)


def test_a_crop_raster_a_source_map_and_sites(inputs, tmp_path):
    crop = ps.RasterCrop(
        ps.Crop(
            "bean", ps.Layer(write_raster(tmp_path / "crop.tif", np.uint8(CLASSES == 2), cell=30))
        ),
        "summer",
        0.2,
        0.6,
    )
    source = np.float32(np.indices(CLASSES.shape)[1] / 50)
    result = ps.lonsdorf(
        **inputs | {"farms": None},
        crops=[crop],
        sources={"Bombus": write_raster(tmp_path / "bombus.tif", source, cell=30)},
        sites=write_text(tmp_path / "sites.csv", "site,x,y\nhere,400105,299925\n"),
        sites_crs="EPSG:27700",
        out=tmp_path / "out",
    )
    found = rasters(result)
    np.testing.assert_allclose(found["pollinator_supply_bombus"], source / 2)
    assert result.farms.p_abund[0] == pytest.approx(
        found["total_pollinator_abundance_summer"][CLASSES == 2].mean()
    )
    assert result.sites.pollinator_supply_osmia[0] == found["pollinator_supply_osmia"][2, 3]


def test_a_scenario_by_polygons_equals_one_by_map(inputs, tmp_path):
    changed = CLASSES.copy()
    changed[16:22, 4:20] = 2
    gpd.GeoDataFrame({"lucode": [2]}, geometry=[cells(16, 4, 22, 20)], crs=27700).to_file(
        tmp_path / "hedge.gpkg"
    )
    by_polygons = ps.lonsdorf(**inputs, changes=tmp_path / "hedge.gpkg", out=tmp_path / "a")
    assert_same(
        by_polygons,
        ps.lonsdorf(
            **inputs,
            scenario=write_raster(tmp_path / "new.tif", changed, cell=30),
            out=tmp_path / "b",
        ),
    )
    direct = ps.lonsdorf(**inputs | {"landcover": tmp_path / "new.tif"}, out=tmp_path / "c")
    np.testing.assert_allclose(
        by_polygons.farm_changes.d_y_tot, direct.farms.y_tot - by_polygons.farms.y_tot
    )
    assert by_polygons.farm_changes.d_y_tot[0] > 1e-3


def test_credits_add_up_and_priority_is_what_converting_a_cell_gives(inputs, tmp_path):
    result = ps.lonsdorf(**inputs, credit=True, priority=3, out=tmp_path / "out")
    found = rasters(result)
    assert found["credit"].sum() == pytest.approx(result.farms.service.sum(), rel=1e-5)
    assert result.credit.credit.sum() == pytest.approx(result.farms.service.sum(), rel=1e-5)
    for row, column in [(4, 9), (16, 16), (24, 35), (39, 0), (20, 25), (10, 10), (28, 33)]:
        gpd.GeoDataFrame(
            {"lucode": [3]}, geometry=[cells(row, column, row + 1, column + 1)], crs=27700
        ).to_file(tmp_path / "one.gpkg")
        gain = ps.lonsdorf(
            **inputs, changes=tmp_path / "one.gpkg", out=tmp_path / "one"
        ).farm_changes.d_service.sum()
        assert found["priority"][row, column] == pytest.approx(gain, rel=0.03, abs=2e-6)


def test_runs_with_different_suffixes_share_a_folder(inputs, tmp_path):
    for suffix in ("now", "_later"):
        ps.lonsdorf(**inputs, suffix=suffix, out=tmp_path / "out")
    assert sorted(path.name for path in (tmp_path / "out").glob("farm_results*.csv")) == [
        "farm_results_later.csv",
        "farm_results_now.csv",
    ]


@pytest.mark.filterwarnings("ignore")
def test_a_dask_cluster_that_loses_a_worker_gives_the_same(inputs, tmp_path):
    from distributed import Client, LocalCluster

    job = LonsdorfJob.prepare(**inputs)
    expected = job.run(ps.Destination(tmp_path / "local"))
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
        "silence_logs": 50,
    }
    with LocalCluster(**options) as cluster, Client(cluster, set_as_default=False) as client:
        victim, finished, killed_mid_run = (
            next(iter(client.run(os.getpid).values())),
            threading.Event(),
            [],
        )

        def kill_once_under_way():
            while cluster.scheduler.n_tasks < 6 and not finished.is_set():
                time.sleep(0.002)
            os.kill(victim, signal.SIGKILL)
            killed_mid_run.append(not finished.is_set())

        killer = threading.Thread(target=kill_once_under_way)
        killer.start()
        with connect(scheduler=cluster.scheduler_address) as workers:
            try:
                found = job.run(ps.Destination(tmp_path / "cluster", workers=workers, tile_side=6))
            finally:
                finished.set()
                killer.join()
            assert workers.map(abs, [-1, -2]) == [1, 2]
    assert killed_mid_run == [True]
    assert_same(expected, found)


@pytest.mark.parametrize("limit_bytes", [400, 5000])
def test_a_full_disk_is_an_error_and_leaves_earlier_results(inputs, tmp_path, limit_bytes):
    del inputs["farms"]
    before = rasters(result := ps.lonsdorf(**inputs, out=tmp_path / "out"))
    options = [part for name, path in inputs.items() for part in (f"--{name}", path)]
    run = subprocess.run(
        [
            Path(sys.executable).with_name("polliscape"),
            "lonsdorf",
            *options,
            "--out",
            tmp_path / "out",
        ],
        capture_output=True,
        text=True,
        check=False,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit_bytes, limit_bytes)),
    )
    assert run.returncode == 1
    assert "Is the disk full?" in run.stderr
    np.testing.assert_equal(rasters(result), before)
