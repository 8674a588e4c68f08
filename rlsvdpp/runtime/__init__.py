"""What every layer needs: errors, seeds, progress, compiled kernels and safe writes."""
