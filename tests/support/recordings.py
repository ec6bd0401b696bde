"""Loading a recorded Redis, such as those of tests/formats."""

import redis


def restore(url, keys):
    with redis.Redis.from_url(url) as store:
        for key, stored in keys.items():
            [(kind, value)] = stored.items()
            if kind == "stream":
                for entry_id, fields in value:
                    store.xadd(key, fields, entry_id)
            elif kind == "zset":
                store.zadd(key, dict(zip(value[::2], value[1::2], strict=True)))
            elif kind == "hash":
                fields = {
                    name: text.encode(errors="surrogateescape") for name, text in value.items()
                }
                store.hset(key, mapping=fields)
            elif kind == "string":
                store.set(key, value)
            else:
                store.execute_command({"set": "SADD", "list": "RPUSH"}[kind], key, *value)


def give_identity(cluster, private_key):
    """The identity Secret of the recorded cluster, which opens what was sealed for it."""
    secret = {"metadata": {"name": "broker-identity.broker"}}
    cluster.create(
        "/api/v1/namespaces/default/secrets", secret | {"stringData": {"private-key": private_key}}
    )
