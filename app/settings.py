"""Everything an operator can set, read from FLYERKIT_* variables."""

from pathlib import Path
from typing import Literal

from pydantic import Field, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="FLYERKIT_", env_ignore_empty=True, hide_input_in_errors=True)

    data_dir: Path = Path("flyerkit-data")
    database_url: str | None = None
    redis_url: str | None = None
    redis_prefix: str = "flyerkit"
    file_store_url: str | None = None
    font_dir: Path | None = None
    log_level: Literal["INFO", "WARNING"] = "INFO"
    admin_key: SecretStr | None = None
    worker_processes: int = Field(2, ge=1)
    customers_a_part: int = Field(100_000, ge=1)
    lease_seconds: float = Field(20, gt=0)
    job_time_limit_seconds: float = Field(6 * 3600, gt=0)
    keep_editions: int = Field(10, ge=1)
    keep_jobs_days: float = Field(30, gt=0)
