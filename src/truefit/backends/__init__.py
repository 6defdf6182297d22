"""Where the rows live: in this process, on Dask's workers or on a device."""
