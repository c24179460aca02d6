"""Everything an operator can set, read from FLYERKIT_* variables."""

import re
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, HttpUrl, SecretStr, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="FLYERKIT_", env_ignore_empty=True, hide_input_in_errors=True)

    data_dir: Path = Path("flyerkit-data")
    database_url: str | None = None
    redis_url: str | None = None
    redis_prefix: str = "flyerkit"
    file_store_url: str | None = None
    font_dir: Path | None = None
    profile_dir: Path | None = None
    log_level: Literal["INFO", "WARNING"] = "INFO"
    admin_key: SecretStr | None = None
    notify_url: HttpUrl | None = None
    notify_secret: SecretStr | None = None
    worker_processes: int = Field(2, ge=1)
    customers_a_part: int = Field(100_000, ge=1)
    lease_seconds: float = Field(20, gt=0)
    job_time_limit_seconds: float = Field(6 * 3600, gt=0)
    keep_editions: int = Field(10, ge=1)
    keep_jobs_days: float = Field(30, gt=0)

    @model_validator(mode="after")
    def _notifications_are_signed(self) -> Self:
        secret = self.notify_secret.get_secret_value() if self.notify_secret else ""
        if self.notify_url and not re.fullmatch(
            r"(whsec_)?([A-Za-z0-9+/]{4}){8,}([A-Za-z0-9+/]{2}[A-Za-z0-9+/=]=)?", secret
        ):
            raise ValueError(
                "FLYERKIT_NOTIFY_URL needs a FLYERKIT_NOTIFY_SECRET, such as `openssl rand -base64 32` gives"
            )
        return self
