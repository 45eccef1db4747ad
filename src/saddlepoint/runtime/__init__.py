"""Compiling, threads, time limits and progress."""
