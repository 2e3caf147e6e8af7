"""The magnetohydrodynamic (MHD) flow of plasma past a moon."""
