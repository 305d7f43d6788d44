-- Create an episode. Returns 1, or the id that the request already stands for, or nil if there is no room.
local episode, live, idempotency = KEYS[1], KEYS[2], KEYS[3]
local id, token, origin, first, head, limit, remember_seconds = ARGV[1], ARGV[2], ARGV[3], ARGV[4], ARGV[5], ARGV[6], ARGV[7]

local earlier = idempotency and redis.call('GET', idempotency)
if earlier then return earlier end
if redis.call('EXISTS', episode) == 1 then return id end
if redis.call('ZCARD', live) >= tonumber(limit) then return false end

local now = redis.call('TIME')
redis.call('HSET', episode, 'token', token, 'origin', origin, 'first', first, 'head', head)
redis.call('ZADD', live, now[1] + now[2] / 1e6, id)
if idempotency then redis.call('SET', idempotency, id, 'EX', remember_seconds) end
return 1
