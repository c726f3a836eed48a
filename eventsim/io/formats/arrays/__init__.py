"""Named arrays in any container. They are a table, vectors of times or a raster; the container does not matter."""
