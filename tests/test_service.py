import numpy as np
import pyproj
import pytest
from conftest import read_raster, write_raster
from hypothesis import given
from hypothesis import strategies as st
from rasterio.transform import Affine
from rasterio.windows import Window

import polliscape as ps
from polliscape.io.grid import ELLIPSOID, WGS84, Grid, transform_points, within
from polliscape.io.points import Points
from polliscape.service.convolution import Decay
from polliscape.service.honeybees import Apiaries, map_honey_bees, spread_colonies
from polliscape.service.polce import TOTAL

BRITISH = pyproj.CRS(27700)


def brute_force_mean(values, distances_m, range_m):
    weights = (
        np.exp(-distances_m / range_m)
        * (distances_m <= 5 * range_m * (1 + 1e-9))
        * ~np.isnan(values.ravel())
    )
    return (
        weights @ np.nan_to_num(values.ravel()) / np.maximum(weights.sum(axis=1), 1e-300)
    ).reshape(values.shape) + 0 * values


def flat_distances(shape, height_m, width_m):
    y, x = np.indices(shape).reshape(2, -1) * [[height_m], [width_m]]
    return np.hypot(y[:, None] - y, x[:, None] - x)


@given(
    st.integers(1, 24),
    st.integers(1, 24),
    st.sampled_from([15, 90, 400, 1e6]),
    st.sampled_from([100, 170]),
    st.sampled_from([0, 0.3]),
    st.integers(0, 99),
)
def test_any_window_equals_the_brute_force_sum(height, width, range_m, width_m, missing, seed):
    generator = np.random.default_rng(seed)
    values = np.where(
        generator.random((height, width)) < missing, np.nan, generator.random((height, width))
    )
    decay = Decay(Grid(BRITISH, Affine(width_m, 0, 4e5, 0, -100, 3e5), height, width), range_m)
    top, left = int(generator.integers(height)), int(generator.integers(width))
    at = Window(
        left,
        top,
        int(generator.integers(width - left)) + 1,
        int(generator.integers(height - top)) + 1,
    )
    held = decay.around(at)
    part = values[held.toslices()]
    mean = decay.gather(np.nan_to_num(part), held, at) / decay.total_weight(
        ~np.isnan(part), held, at
    )
    expected = brute_force_mean(values, flat_distances(values.shape, 100, width_m), range_m)
    np.testing.assert_allclose(mean, expected[within(at, decay.grid.whole)], atol=3e-6)


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        (4326, Affine(0.01, 0, 10, 0, -0.01, 65)),
        (3857, Affine(1500, 0, 1e6, 0, -1500, 8e6)),
        (2263, Affine(2500, 0, 1e6, 0, -2500, 2e5)),  # feet
        (27700, Affine(500, 0, 4e5, 0, 900, 3e5)),  # south-up, not square
    ],
)
def test_distances_are_true_metres(tmp_path, crs, transform):
    values = np.zeros((40, 30), np.float32)
    values[15:25, 10:20] = 1
    layer = ps.Layer(write_raster(tmp_path / "a.tif", values, crs=crs, transform=transform))
    longitude, latitude = transform_points(
        *layer.grid.coordinates(*np.indices(values.shape).reshape(2, -1) + 0.5),
        layer.grid.crs,
        WGS84,
    )
    distances_m = ELLIPSOID.inv(
        *np.broadcast_arrays(longitude[:, None], latitude[:, None], longitude, latitude)
    )[2]
    maps = ps.map_service(
        [ps.Pollinator("bee", 1510, layer)],
        [ps.Crop("all")],
        ps.Destination(tmp_path, tile_side=16),
    )
    np.testing.assert_allclose(
        read_raster(maps.paths["all", "bee"]),
        brute_force_mean(values, distances_m, 1510),
        atol=4e-3,
    )


def test_scatter_is_the_transpose_of_gather_where_cells_change_size():
    decay, (a, b) = (
        Decay(Grid(WGS84, Affine(0.1, 0, 0, 0, -0.1, 70), 40, 30), 9000),
        np.random.default_rng(0).random((2, 40, 30)),
    )
    whole = decay.grid.whole
    assert np.sum(decay.gather(a, whole, whole) * b) == pytest.approx(
        np.sum(a * decay.scatter(b, whole, whole))
    )


def test_service_by_species_and_crop(tmp_path):
    sources = np.random.default_rng(0).random((2, 20, 20), np.float32)
    sources[:, :3, :3] = np.nan
    percent = np.zeros((80, 80), np.uint8)
    percent[40:, 38:] = 50
    crop = ps.Layer(write_raster(tmp_path / "crop.tif", percent, cell=250))
    bees = [
        ps.Pollinator(name, range_m, ps.Layer(write_raster(tmp_path / f"{at}.tif", sources[at])))
        for at, (name, range_m) in enumerate((("a/../b", 1000), ("total", 2000)))
    ]
    crops = [ps.Crop("bean", crop, unit="percent"), ps.Crop("apple", crop, ("total",))]
    maps = ps.map_service(
        bees, crops, ps.Destination(tmp_path / "out", tile_side=16), low_service=0.5
    )

    hectares = percent.reshape(20, 4, 20, 4).sum(axis=(1, 3)) / 100 * 6.25
    each = [
        brute_force_mean(source, flat_distances((20, 20), 1000, 1000), range_m)
        for source, range_m in zip(sources, (1000, 2000), strict=True)
    ]
    total = np.where(hectares > 0, np.mean(each, axis=0), np.nan)
    np.testing.assert_allclose(read_raster(maps.paths["bean", TOTAL]), total, atol=1e-6)
    np.testing.assert_allclose(
        read_raster(maps.paths["apple", TOTAL]), each[1] + 0 * total, atol=1e-6
    )
    summary = maps.summary.set_index(["crop", "species"])
    assert summary.crop_ha["bean", TOTAL] == pytest.approx(hectares.sum())
    assert summary.crop_ha["apple", TOTAL] == pytest.approx(2 * hectares.sum())
    assert summary.low_service_ha["bean", TOTAL] == pytest.approx(hectares[total < 0.5].sum())
    assert {path.parent.parent for path in maps.paths.values()} == {tmp_path / "out"}


def test_honey_bees_conserve_colonies_and_keep_unknown_apart_from_zero(tmp_path):
    land = np.ones((40, 40), np.float32)
    land[:, :4] = np.nan
    layer = ps.Layer(write_raster(tmp_path / "land.tif", land))
    spread = spread_colonies(
        np.array([5, 820]), np.array([10.0, 30.0]), Decay(layer.grid, 1000), layer, layer.grid.whole
    )
    assert np.nansum(spread) == pytest.approx(40)

    points = Points(np.array([420_500, 435_500.0]), np.array([279_500, 264_500.0]), BRITISH)
    service = read_raster(
        map_honey_bees(
            Apiaries(points, np.array([30, np.nan]), 1000),
            layer,
            ps.Destination(tmp_path, tile_side=16),
        )
    )
    assert service[20, 20] == 1
    assert service[20, 21] == pytest.approx(np.exp(-1))
    assert service[2, 30] == 0
    assert np.isnan(service[33, 35])


def test_a_forager_raster_is_rescaled_and_absent_below_its_fifth_percentile(tmp_path):
    foragers = np.arange(1, 101, dtype=np.float32).reshape(10, 10)
    foragers[5, 5] = np.nan
    land = ps.Layer(write_raster(tmp_path / "land.tif", np.ones((10, 10))))
    service = read_raster(
        map_honey_bees(
            ps.Layer(write_raster(tmp_path / "a.tif", foragers)), land, ps.Destination(tmp_path)
        )
    )
    np.testing.assert_allclose(service, np.where(foragers <= 5, 0, foragers / 100), rtol=1e-6)
