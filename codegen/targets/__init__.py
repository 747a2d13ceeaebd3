"""The printers of modules, one for each library."""
