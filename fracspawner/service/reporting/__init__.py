"""Read-only answers for the REST API: views of rows, usage, forecasts and metrics."""
