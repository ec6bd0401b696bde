"""Every change of stored state, one Lua script each. Each states its own rule on top."""
