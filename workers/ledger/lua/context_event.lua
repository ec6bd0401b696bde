-- Publishes an event about the context that changes no state.
require_lease()
publish(input.type, '"context":' .. quoted(context) .. ',' .. inside(input.members))
