"""The commands. Each module has `add_arguments(parser)`, and `run(args)` for its exit status."""
