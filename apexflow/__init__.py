"""Keeps an AI agent improving from its own traces."""
