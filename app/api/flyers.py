"""An edition's flyers, groups and exports."""

import polars as pl
from fastapi import Request, Response
from fastapi.responses import StreamingResponse

from app.api.editions import WhichEdition
from app.api.routing import ReaderRoute, rendered, router
from app.formats.write.tables import csv_chunks
from app.services import exports, flyers
from app.web.requests import Named, Numbered, Paged, Stores

readers = router("flyers", ReaderRoute)
admin = router("flyers")
GROUP = "/campaigns/{campaign:id}/groups/{group}"


class CsvResponse(StreamingResponse):
    media_type = "text/csv"


def _csv(name: str, edition: int, table: pl.DataFrame) -> CsvResponse:
    headers = {"Content-Disposition": f'attachment; filename="{name}"', "X-Edition": str(edition)}
    return CsvResponse(csv_chunks(table), headers=headers)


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
    backend: Stores, campaign: Named, group: Numbered, paging: Paged, edition: WhichEdition = None
) -> flyers.ModelPage:
    return flyers.get_group_model(backend, campaign, edition, group, paging)


@admin.get(f"{GROUP}/members")
def list_members(
    backend: Stores, campaign: Named, group: Numbered, paging: Paged, edition: WhichEdition = None
) -> flyers.MemberPage:
    return flyers.list_members(backend, campaign, edition, group, paging)


@readers.get("/campaigns/{campaign:id}/flyers.csv", response_class=CsvResponse)
def export_flyers(request: Request, backend: Stores, campaign: Named, edition: WhichEdition = None) -> CsvResponse:
    """Columns group, rank, item, score, the attributes (for a reader, those that the campaign lists), version."""
    return _csv(
        "flyers.csv", *exports.flyers_table(backend, campaign, edition, all_attributes=request.state.access.admin)
    )


@admin.get("/campaigns/{campaign:id}/mailing-list.csv", response_class=CsvResponse)
def export_mailing_list(backend: Stores, campaign: Named, edition: WhichEdition = None) -> CsvResponse:
    """Columns user, group, the attributes, version, and arm if there are hold-outs. The edition is then kept."""
    return _csv("mailing-list.csv", *exports.mailing_list(backend, campaign, edition))
