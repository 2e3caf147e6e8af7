"""Europa's plasma: the MHD runs, their surrogates, and magnetometer flybys."""
