-- Create episodes that start alike, all or none. Returns 1, or the ids that the request already stands for,
-- or nil if there is no room. The episodes' keys follow the three below, and a pair (id, origin) for each follows
-- the arguments below. The rest are the fields that they share.
local live, project, idempotency = KEYS[1], KEYS[2], KEYS[3]
local limit, remember_seconds = tonumber(ARGV[1]), tonumber(ARGV[2])
local count = #KEYS - 3

local earlier = remember_seconds > 0 and redis.call('GET', idempotency)
if earlier then return earlier end
if redis.call('EXISTS', KEYS[4]) == 1 then return ARGV[3] end
if redis.call('SCARD', project) + count > limit then return false end

local now, ids = redis.call('TIME'), {}
for index = 1, count do
  local id, origin = ARGV[2 * index + 1], ARGV[2 * index + 2]
  redis.call('HSET', KEYS[index + 3], 'origin', origin, unpack(ARGV, 2 * count + 3))
  redis.call('ZADD', live, now[1] + now[2] / 1e6, id)
  redis.call('SADD', project, id)
  ids[index] = id
end
if remember_seconds > 0 then redis.call('SET', idempotency, table.concat(ids, ' '), 'EX', remember_seconds) end
return 1
