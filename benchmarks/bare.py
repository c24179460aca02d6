"""The yardstick for serving: an async FastAPI route that does nothing. Usage: python -m benchmarks.bare PORT BYTES"""

import sys

import uvicorn
from fastapi import FastAPI, Response

if __name__ == "__main__":
    app, body = FastAPI(), b"x" * int(sys.argv[2])

    @app.get("/v1/campaigns/{campaign}/users/{user}/flyer")
    async def flyer(campaign: str, user: str) -> Response:
        return Response(body, media_type="application/json")

    uvicorn.run(app, port=int(sys.argv[1]), log_level="error", access_log=False, server_header=False)
