//! rowcast's fuzz targets are under `tests/fuzz/targets`. Being tests, they can use the unpublished
//! test kit, and the workspace can still be packaged.
