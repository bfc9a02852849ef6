"""The loop thread, its bridge to callers, and HTTP."""
