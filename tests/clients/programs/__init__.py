"""Programs that use real CUDA clients as their own manuals do, and print what they saw as JSON."""
