"""One run is one trace. The gateway derives its spans from the log, so no step waits for them."""
