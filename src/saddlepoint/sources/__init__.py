"""Where values come from: a known model, a simulator, a log, or fitted dynamics."""
