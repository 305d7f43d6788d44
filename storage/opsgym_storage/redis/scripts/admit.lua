-- Admit one request to a model's endpoint. Returns 0, the milliseconds to wait, or -1 to wait for a free slot.
-- The projects that use the endpoint have equal shares of its slots, and those within their shares take turns.
local slots, pace, own_slots, users, queue = unpack(KEYS)
local request, project, most, gap, hold = ARGV[1], ARGV[2], tonumber(ARGV[3]), tonumber(ARGV[4]), tonumber(ARGV[5])
local USER_MS, QUEUE_MS = 2000, 600  -- a request that waits asks again at least every 250 ms

local time = redis.call('TIME')
local now = time[1] * 1000 + time[2] / 1000
local function text(value) return string.format('%f', value) end

for _, key in ipairs({slots, own_slots}) do redis.call('ZREMRANGEBYSCORE', key, '-inf', now) end  -- expired slots
redis.call('ZREMRANGEBYSCORE', users, '-inf', now - USER_MS)
redis.call('ZADD', users, text(now), project)

local state = redis.call('HMGET', pace, 'next', 'window', 'slowed_until')
if (tonumber(state[3]) or 0) > now then most = math.min(most, math.floor(tonumber(state[2]))) end
local wait = math.ceil((tonumber(state[1]) or 0) - now)
local refusal = wait > 0 and wait or -1
if redis.call('ZCARD', own_slots) >= math.ceil(most / redis.call('ZCARD', users)) then
  redis.call('ZREM', queue, project)
  return refusal
end

local first
repeat  -- drop the projects that have stopped asking
  first = redis.call('ZRANGEBYSCORE', queue, '-inf', '+inf', 'LIMIT', 0, 1)[1]
  local has_left = first and (tonumber(redis.call('ZSCORE', users, first)) or 0) < now - QUEUE_MS
  if has_left then redis.call('ZREM', queue, first) end
until not has_left
if wait > 0 or redis.call('ZCARD', slots) >= most or (first and first ~= project) then
  if not redis.call('ZSCORE', queue, project) then redis.call('ZADD', queue, text(now), project) end
  return refusal
end

redis.call('ZREM', queue, project)
for _, key in ipairs({slots, own_slots}) do redis.call('ZADD', key, text(now + hold), request) end
if gap > 0 then redis.call('HSET', pace, 'next', text(now + gap)) end
return 0
