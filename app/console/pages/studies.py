"""Evaluations and back-tests."""

from app.console.routing import router

pages = router()
