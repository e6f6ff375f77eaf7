"""The `gcrun` command: a module per subcommand."""
