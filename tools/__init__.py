"""Tools for building, checking and measuring torch-ocl."""
