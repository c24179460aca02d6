"""Ask for an edition."""

from typing import Self

from pydantic import Field, model_validator

from app.services.campaigns.campaigns import settings_of
from app.services.campaigns.settings import Dates
from app.services.common.fields import Count
from app.services.common.rows import find
from app.services.editions.editions import find_edition
from app.services.editions.revision import check_revisable
from app.services.jobs.jobs import Job, enqueue
from app.storage.backend import Backend
from app.storage.tables import CampaignRow


class EditionRequest(Dates):
    revise: Count | None = Field(
        None,
        description="An edition whose dates, flyers, members and arms are kept, as far as today's rules allow.",
        examples=[None],
    )

    @model_validator(mode="after")
    def _one_or_the_other(self) -> Self:
        if self.revise and self.starts:
            raise ValueError("a revised edition keeps its dates, so give either dates or an edition to revise")
        return self


def queue_edition(backend: Backend, name: str, asked: EditionRequest | None = None) -> Job:
    asked = asked or EditionRequest()
    with backend.db.write() as session:
        campaign = find(session, CampaignRow, name)
        if asked.revise:
            check_revisable(find_edition(session, name, asked.revise), settings_of(campaign))
        elif not asked.starts and (dates := settings_of(campaign).dates):
            asked = EditionRequest(**dict(dates))
        return enqueue(session, "edition", campaign.dataset_id, name, asked.model_dump(mode="json", exclude_none=True))
