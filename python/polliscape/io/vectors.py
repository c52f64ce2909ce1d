"""Vector layers."""

from pathlib import Path

import geopandas as gpd

from polliscape.errors import InputError


def read_vector(path: Path) -> gpd.GeoDataFrame:
    """A file's only layer of shapes, in two dimensions."""
    try:
        layers = gpd.list_layers(path).dropna(subset="geometry_type").name.tolist()
        if len(layers) != 1:
            raise InputError(
                f"Expected one layer in {path}, found {layers}. Export the one to use."
            )
        shapes = gpd.read_file(path, layer=layers[0], force_2d=True)
    except (OSError, RuntimeError) as error:
        raise InputError(f"Cannot read {path} as a vector layer: {error}") from error
    if shapes.crs is None:
        raise InputError(f"{path} has no coordinate system. Assign one in your GIS.")
    return shapes
