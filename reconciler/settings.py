"""Settings, read from RECONCILER_* environment variables."""

import os
import re
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PrivateAttr, SecretStr, ValidationError, ValidationInfo, field_validator, model_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from reconciler.errors import UsageError
from reconciler.postgres.url import DatabaseUrl, Route
from reconciler.reasons import EventType
from reconciler.setting_names import ANY_STORE, PREFIX, SHORT, STORE_VARIABLE, is_service_link, strays
from reconciler.store_settings import (
    IN_QUOTES,
    QUOTES,
    StoreSetting,
    bucket_url,
    clean_bucket,
    clean_endpoint,
    clean_prefix,
    clean_root,
    folder_url,
    read_stores,
)


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix=PREFIX, frozen=True, allow_inf_nan=False)

    database_url: SecretStr | None = None
    database_timeout_seconds: float = Field(20, ge=1, le=600)
    local_root: str | None = None
    s3_bucket: str | None = None
    s3_endpoint_url: str | None = None
    s3_prefix: str = "uploads/"
    s3_versions: Literal["erase", "keep"] = "erase"
    s3_confirm: bool = False
    journal: str | None = None
    storage_timeout_seconds: float = Field(20, ge=0.1, le=600)
    event_types: Annotated[tuple[EventType, ...], NoDecode] = tuple(EventType)
    poll_seconds: float = Field(0.25, gt=0, le=3600)
    lease_seconds: float = Field(30, ge=1, le=86_400)
    retry_base_seconds: float = Field(5, gt=0, le=86_400)
    retry_max_seconds: float = Field(900, gt=0, le=604_800)
    retention_days: int = Field(30, ge=1, le=36_500)
    batch_size: int = Field(1000, ge=1, le=1000)
    concurrency: int = Field(3, ge=2, le=16)
    max_rows_per_second: int = Field(0, ge=0)
    shutdown_seconds: float = Field(5, ge=0, le=600)
    http_host: str = "127.0.0.1"
    http_port: int = Field(9464, ge=0, le=65_535)
    log_level: Literal["debug", "info", "warning", "error", "critical"] = "info"

    _named: dict[str, StoreSetting] = PrivateAttr(default_factory=dict)

    def __init__(self, **values: Any) -> None:
        """It also takes the settings of named stores, such as `store_media_url`."""
        named = {PREFIX + name.upper(): name for name in values if STORE_VARIABLE.fullmatch(PREFIX + name)}
        variables = {variable: str(values.pop(name)) for variable, name in named.items()}
        super().__init__(**values)
        self._named = read_stores(os.environ | variables)
        for name in self._named.keys() & self._short_urls().keys():
            raise UsageError(f"{SHORT[name]} and {self._named[name].setting} both declare the store {name}: remove one")
        self._refuse_idle_companions()

    @classmethod
    def load(cls) -> Self:
        mistyped = [
            f"{name} is not a setting: did you mean {meant}?"
            for name, meant in strays(os.environ, cls.model_fields).items()
            if meant
        ]
        if mistyped:
            raise UsageError(" ".join(mistyped))
        try:
            settings = cls()
        except ValidationError as error:
            problems = (
                f"{PREFIX}{str(problem['loc'][0]).upper()}: {problem['msg'].removeprefix('Value error, ')}"
                for problem in error.errors()
            )
            raise UsageError("; ".join(dict.fromkeys(problems))) from None
        Route.of(settings.dsn)
        return settings

    @classmethod
    def unknown_names(cls) -> list[str]:
        return [name for name, meant in strays(os.environ, cls.model_fields).items() if not meant]

    def require_store(self) -> None:
        if all(store.scheme.has_vectors for store in self.stores.values()):
            raise UsageError(f"no store of files is configured: set {ANY_STORE}")

    @property
    def stores(self) -> dict[str, StoreSetting]:
        """Every store, however it is declared."""
        return {name: StoreSetting(name, SHORT[name], url) for name, url in self._short_urls().items()} | self._named

    @property
    def journal_store(self) -> StoreSetting | None:
        if not (place := self.journal):
            return None
        url = self._bucket_url(place.removeprefix("s3://")) if place.startswith("s3://") else folder_url(place)
        return StoreSetting("journal", f"{PREFIX}JOURNAL", url)

    @property
    def dsn(self) -> str | None:
        return self.database_url.get_secret_value() if self.database_url else None

    def _short_urls(self) -> dict[str, str]:
        volume = {"local": folder_url(self.local_root)} if self.local_root else {}
        return volume | ({"s3": self._bucket_url(f"{self.s3_bucket}/{self.s3_prefix}")} if self.s3_bucket else {})

    def _bucket_url(self, place: str) -> str:
        confirm = "true" if self.s3_confirm else "false"
        return bucket_url(
            place, {"endpoint": self.s3_endpoint_url or "", "versions": self.s3_versions, "confirm": confirm}
        )

    def _refuse_idle_companions(self) -> None:
        """Whoever sets one beside a bucket's URL counts on it there, perhaps to keep old versions."""
        buckets = [store for store in self._named.values() if store.scheme.kind == "s3"]
        idle = {"s3_prefix", "s3_versions", "s3_confirm", "s3_endpoint_url"} & self.model_fields_set
        if (self.journal or "").startswith("s3://"):
            idle.discard("s3_endpoint_url")
        if buckets and idle and not self.s3_bucket:
            raise UsageError(
                f"{PREFIX}{min(idle).upper()} applies only to {SHORT['s3']}, which is not set. Say it in "
                f"{buckets[0].setting}, as in s3://bucket/prefix/?endpoint=https://host:9000&versions=keep"
            )

    @model_validator(mode="before")
    @classmethod
    def _blank_is_unset(cls, values: dict[str, Any]) -> dict[str, Any]:
        trimmed = {name: value.strip() if isinstance(value, str) else value for name, value in values.items()}
        return {name: value for name, value in trimmed.items() if value != "" and not is_service_link(name, str(value))}

    @field_validator("s3_versions", "log_level", mode="before")
    @classmethod
    def _any_case(cls, value: str) -> str:
        return "warning" if value.lower() == "warn" else value.lower()

    @field_validator("event_types", mode="before")
    @classmethod
    def _comma_separated(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        return tuple(dict.fromkeys(value.lower().replace(",", " ").split())) or (value,)

    @field_validator("database_url")
    @classmethod
    def _for_asyncpg(cls, value: SecretStr | None) -> SecretStr | None:
        return None if value is None else SecretStr(str(DatabaseUrl.parse(value.get_secret_value())))

    @field_validator("local_root")
    @classmethod
    def _absolute(cls, value: str | None) -> str | None:
        return value and clean_root(os.path.expanduser(value))

    @field_validator("s3_bucket")
    @classmethod
    def _bucket_name(cls, value: str | None) -> str | None:
        return value and clean_bucket(value.removeprefix("s3://").rstrip("/"))

    @field_validator("s3_endpoint_url")
    @classmethod
    def _endpoint(cls, value: str | None) -> str | None:
        return value and clean_endpoint(value)

    @field_validator("s3_prefix")
    @classmethod
    def _folder(cls, value: str) -> str:
        return clean_prefix(value)

    @field_validator("journal")
    @classmethod
    def _beside_the_uploads(cls, value: str | None, info: ValidationInfo) -> str | None:
        if value is None:
            return None
        if url := re.fullmatch(r"s3://([A-Za-z0-9._-]{1,255})(?:/(.*))?", value, re.IGNORECASE):
            if url[1].endswith(("--x-s3", "--xa-s3")):
                raise ValueError("cannot be in a directory bucket, which lists in no order and lacks StartAfter")
            prefix = clean_prefix(url[2] or "/")
            journal = f"s3://{url[1]}/{prefix}"
            places = journal, f"s3://{info.data.get('s3_bucket') or ''}/{info.data.get('s3_prefix')}"
        elif re.match(r"\w+:/", value):
            raise ValueError("must be a folder, or look like s3://bucket/prefix/")
        else:
            journal, root = os.path.abspath(os.path.expanduser(value)), info.data.get("local_root")
            places = os.path.join(os.path.realpath(journal), ""), os.path.realpath(root) + "/" if root else "none"
        if max(places).startswith(min(places)):
            raise ValueError("must lie outside the upload root and prefix, and must not contain them")
        return journal

    # Declared last, so that it runs first.
    @field_validator("*", mode="before")
    @classmethod
    def _unquoted(cls, value: Any) -> Any:
        if isinstance(value, str) and value.startswith(QUOTES):
            raise ValueError(IN_QUOTES)
        return value
