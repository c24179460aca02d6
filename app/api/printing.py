"""Files for the printer."""

from fastapi import APIRouter

ROUTERS: tuple[APIRouter, ...] = ()
