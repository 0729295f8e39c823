"""The object store that a config names."""

from console.rules.bindings import bucket
from console.rules.settings import RulesConfig
from console.rules.stores.base import ObjectStore
from console.rules.stores.folder import FolderStore


def object_store(config: RulesConfig, *, attempts: int = 3) -> ObjectStore:
    if not config.settings.store.bucket:
        return FolderStore(config.artifacts)
    from console.rules.stores.bucket import BucketStore  # aiobotocore is heavy.

    return BucketStore(bucket(config, config.settings.store, "rules.store"), attempts=attempts)
