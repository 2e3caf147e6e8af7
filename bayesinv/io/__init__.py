"""Tables, units, netCDF and files that are written whole."""
