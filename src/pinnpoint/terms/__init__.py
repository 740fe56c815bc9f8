"""A problem and a network as blocks of residuals."""
