"""An edition's flyers and groups."""

from fastapi import Response

from app.api.editions import WhichEdition
from app.api.routing import IsAdmin, ReaderRoute, rendered, router
from app.services.editions import flyers
from app.web.requests import Named, Numbered, Paged, Stores

readers = router("flyers", ReaderRoute)
admin = router("flyers")
GROUP = "/campaigns/{campaign:id}/groups/{group}"


@readers.get("/campaigns/{campaign:id}/flyers", response_model=flyers.FlyerPage)
def list_flyers(backend: Stores, campaign: Named, paging: Paged, edition: WhichEdition = None) -> Response:
    return rendered(flyers.list_flyers(backend, campaign, edition, paging))


@readers.get(f"{GROUP}/flyer")
def get_group_flyer(
    backend: Stores, campaign: Named, group: Numbered, edition: WhichEdition = None
) -> flyers.GroupFlyer:
    return flyers.get_flyer(backend, campaign, edition, group)


@readers.get(f"{GROUP}/model")
def get_group_model(
    admin: IsAdmin, backend: Stores, campaign: Named, group: Numbered, paging: Paged, edition: WhichEdition = None
) -> flyers.ModelPage:
    return flyers.get_group_model(backend, campaign, edition, group, paging, admin=admin)


@admin.get(f"{GROUP}/members")
def list_members(
    backend: Stores, campaign: Named, group: Numbered, paging: Paged, edition: WhichEdition = None
) -> flyers.MemberPage:
    return flyers.list_members(backend, campaign, edition, group, paging)
