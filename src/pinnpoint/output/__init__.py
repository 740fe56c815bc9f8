"""What people read and other programs open: reports, plots and exports."""
