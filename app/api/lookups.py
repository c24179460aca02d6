"""A customer's flyer, and predictions."""

from asyncio import Future
from typing import Annotated, Any

from fastapi import Body, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import Field

from app.api.editions import WhichEdition
from app.api.routing import IsAdmin, ReaderRoute, rendered, router
from app.errors import FlyerkitError
from app.services.common.fields import Id, Strict
from app.services.datasets.posts import BasketLine
from app.services.serving import lookups, predictions
from app.services.serving.lookups import Lookup, UserFlyer
from app.web.guards import Handler
from app.web.problems import respond
from app.web.requests import Named, Stores


class DirectRoute(ReaderRoute):
    """For the flyer route. It skips FastAPI's parameter handling, which would cost more than the lookup."""

    def endpoint_handler(self) -> Handler:
        return lambda request: self.endpoint(request, **request.path_params)

    def read_ahead(self, request: Request, admin: bool) -> Future[Any]:
        names = request.path_params
        lookup = Lookup(names.get("campaign", ""), names.get("user", ""), admin)
        return request.app.state.batcher.ask(lookups.user_flyers, lookup)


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
    answer, admin = await request.scope["read_ahead"], request.scope["admin"]
    backend = request.app.state.backend
    answer = answer or await run_in_threadpool(lookups.match_flyer, backend, campaign, user, [], admin=admin)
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
