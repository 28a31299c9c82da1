"""A build's folder, its manifest and its report."""
