"""Turns a store's key into what the SDK signs its requests with."""

import re

from azure.core.credentials import AzureNamedKeyCredential, AzureSasCredential
from pydantic import SecretStr

from reconciler.errors import UsageError
from reconciler.setting_names import store_variable
from reconciler.stores.azure.address import ContainerAddress

Credential = AzureNamedKeyCredential | AzureSasCredential

_ACCOUNT_KEY = re.compile(r"(?:[A-Za-z0-9+/]{4})+(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?")
_SAS = re.compile(r"(?:[a-z]+=[^&;\s]*&)*sig=[^&;\s]+(?:&[a-z]+=[^&;\s]*)*")


def credential_of(address: ContainerAddress, key: SecretStr | None) -> Credential | None:
    """None stands for the SDK's usual chain."""
    setting = store_variable(address.name, "KEY")
    if key is None:
        if address.scheme != "https":
            raise UsageError(f"{setting}: must be set, because Azure's other credentials need azure+https")
        return None
    text = key.get_secret_value().strip().removeprefix("?")
    if _SAS.fullmatch(text):
        return AzureSasCredential(text)
    if _ACCOUNT_KEY.fullmatch(text):
        return AzureNamedKeyCredential(address.account, text)
    raise UsageError(f"{setting}: must be an account key or a SAS token alone, not a connection string or a URL")
