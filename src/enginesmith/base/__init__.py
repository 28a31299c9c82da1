"""What every layer uses: errors, files, paths, progress and documents."""
