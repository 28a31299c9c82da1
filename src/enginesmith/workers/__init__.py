"""Scripts that run under other interpreters. Of the package, they import only the contract."""
