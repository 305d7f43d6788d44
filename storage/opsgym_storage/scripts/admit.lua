-- Let one request go to a model's endpoint, or say how many milliseconds to wait. -1 means until a request returns.
local slots, pace = KEYS[1], KEYS[2]
local request, most, gap, hold = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4])

local time = redis.call('TIME')
local now = time[1] * 1000 + time[2] / 1000
local state = redis.call('HMGET', pace, 'next', 'window', 'slowed_until')
local wait = (tonumber(state[1]) or 0) - now
if wait > 0 then return math.ceil(wait) end

redis.call('ZREMRANGEBYSCORE', slots, '-inf', now)  -- those of workers that have died
if (tonumber(state[3]) or 0) > now then most = math.min(most, math.floor(tonumber(state[2]))) end
if redis.call('ZCARD', slots) >= most then return -1 end

redis.call('ZADD', slots, string.format('%f', now + hold), request)
if gap > 0 then redis.call('HSET', pace, 'next', string.format('%f', now + gap)) end
return 0
