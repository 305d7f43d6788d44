-- Admit a project's start, unless its upper bound on live episodes would pass the limit. Returns 1 or 0.
-- The ticket stays until the episodes are in their shard. A new offset comes from a count (project_limit.py).
local bound, tickets = unpack(KEYS)
local ticket, wanted, limit, seconds, new_offset = unpack(ARGV)

if new_offset then redis.call('HSET', bound, 'offset', new_offset) end
local admitted, offset = unpack(redis.call('HMGET', bound, 'admitted', 'offset'))
if not offset or (admitted or 0) + offset + wanted > tonumber(limit) then return 0 end
redis.call('HINCRBY', bound, 'admitted', wanted)
redis.call('ZADD', tickets, wall_time() + seconds, ticket)
return 1
