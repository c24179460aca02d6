"""A customer's flyer, and predictions."""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any

from fastapi import Body, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import Field

from app.api.editions import WhichEdition
from app.api.routing import IsAdmin, ReaderRoute, bearer_key, rendered, router
from app.errors import FlyerkitError
from app.services.common.fields import Id, Strict
from app.services.datasets.imports import BasketLine
from app.services.keys.keys import is_admin
from app.services.serving import lookups, predictions
from app.services.serving.lookups import Ask, NeedsMatching, UserFlyer
from app.web.problems import respond
from app.web.requests import Named, Stores


class DirectRoute(ReaderRoute):
    """Calls its endpoint with the path's values. FastAPI's parameter handling would cost more than the lookup."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        async def call(request: Request) -> Response:
            return await self.endpoint(request, **request.path_params)

        return call


direct = router("flyers", DirectRoute)
readers = router("flyers", ReaderRoute)


class Basket(Strict):
    user: Id | None = Field(None, description="Someone who is already on the mailing list keeps their flyer.")
    basket: list[BasketLine] = Field([], max_length=5000)


class PredictionRequest(Strict):
    pairs: list[predictions.Pair] = Field(max_length=predictions.MAX_PAIRS, examples=[[{"user": "17", "item": "1193"}]])


@direct.get("/campaigns/{campaign:id}/users/{user:id}/flyer", response_model=UserFlyer)
async def get_user_flyer(request: Request, campaign: str, user: str) -> Response:
    """From the live edition. A customer who must get no flyer (suppressed, held out, left out by a rule) is a 404."""
    key, state = bearer_key(request), request.app.state
    admin = is_admin(state.backend, key)
    answer = await state.flyers.ask(Ask(campaign, user, None if admin else key))
    if isinstance(answer, NeedsMatching):
        answer = await run_in_threadpool(lookups.match_flyer, state.backend, campaign, user, [], admin=admin)
    return respond(answer) if isinstance(answer, FlyerkitError) else rendered(answer)


@readers.post("/campaigns/{campaign:id}/flyer", response_model=UserFlyer)
def match_basket(admin: IsAdmin, backend: Stores, campaign: Named, body: Basket) -> Response:
    """The best of the live edition's flyers for a basket. Nothing is stored."""
    return rendered(lookups.match_flyer(backend, campaign, body.user, body.basket, admin=admin))


@readers.post("/campaigns/{campaign:id}/predictions", response_model=predictions.Predictions)
def predict(
    admin: IsAdmin,
    backend: Stores,
    campaign: Named,
    body: Annotated[PredictionRequest, Body()],
    edition: WhichEdition = None,
) -> Response:
    return rendered(predictions.predict(backend, campaign, edition, body.pairs, admin=admin))
