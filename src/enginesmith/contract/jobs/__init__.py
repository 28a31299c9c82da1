"""What an output is for, which decides how two results are compared. `compare` lists the jobs."""
