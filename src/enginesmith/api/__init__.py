"""What `import enginesmith` offers: a function for each task."""
