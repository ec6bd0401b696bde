"""The workers' records in Redis. Each change is one Lua script, which states its rule on top."""
