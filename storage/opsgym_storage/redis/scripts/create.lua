-- Create episodes with the same start, all or none. Returns 1, or the ids from an earlier such request, or 0 if the
-- project has too many episodes, or -1 if it has used its share of memory. The episodes' keys follow the five below, and
-- a pair (id, origin) for each follows the seven arguments below. The rest are the fields that they share.
local live, project_set, idempotency, clock, use = unpack(KEYS, 1, 5)
local project = ARGV[1]
local limit, remember_seconds = tonumber(ARGV[2]), tonumber(ARGV[3])
local bytes_each, expiring_bytes, room = tonumber(ARGV[4]), tonumber(ARGV[5]), tonumber(ARGV[6])
local count = tonumber(ARGV[7])

local earlier = remember_seconds > 0 and redis.call('GET', idempotency)
if earlier then return earlier end
if redis.call('EXISTS', KEYS[6]) == 1 then return ARGV[8] end
if redis.call('SCARD', project_set) + count > limit then return 0 end
if not fits_as_new(use, project, count * bytes_each + expiring_bytes, room) then return -1 end

local now, outages = uptime(clock)
local ids = {}
for index = 1, count do
  local id, origin = ARGV[2 * index + 6], ARGV[2 * index + 7]
  redis.call('HSET', KEYS[index + 5], 'origin', origin, 'format', 2, 'project', project, 'outages', outages,
    'bytes', ARGV[4], unpack(ARGV, 2 * count + 8))
  redis.call('ZADD', live, now, id)
  redis.call('SADD', project_set, id)
  ids[index] = id
end
charge(use, project, count * bytes_each)
if expiring_bytes > 0 then charge_for_an_hour(use, project, expiring_bytes) end
if remember_seconds > 0 then redis.call('SET', idempotency, table.concat(ids, ' '), 'EX', remember_seconds) end
return 1
