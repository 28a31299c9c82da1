"""What the host and the workers share. It keeps to the workers' Pythons, and its imports are relative."""
