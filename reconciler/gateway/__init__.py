"""What the host's gateway imports. It needs no library but the caller's own database driver."""

from reconciler.gateway.clients import AsyncLifecycle, Lifecycle
from reconciler.gateway.errors import (
    LifecycleError,
    PermissionDenied,
    PolicyDenied,
    ResourceBusy,
    ResourceDeleted,
    ResourceHidden,
)

__all__ = [
    "AsyncLifecycle",
    "Lifecycle",
    "LifecycleError",
    "PermissionDenied",
    "PolicyDenied",
    "ResourceBusy",
    "ResourceDeleted",
    "ResourceHidden",
]
