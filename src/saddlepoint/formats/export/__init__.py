"""A policy as code that runs without saddlepoint. Whatever users wrote stays a constant in it."""
