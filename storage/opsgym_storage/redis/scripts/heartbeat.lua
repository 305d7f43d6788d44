-- A gateway is serving, so the idle clock runs for `hold` seconds more. Time since the last hold ran out is downtime.
local clock, live, outbox, set_aside, use = unpack(KEYS)
local hold, shortest_outage = tonumber(ARGV[1]), tonumber(ARGV[2])

redis.call('HDEL', clock, 'none')  -- a removal first, so that the clock runs in a full Redis and idle episodes leave it
local now, state = wall_time(), redis.call('HMGET', clock, 'until', 'down')
local ran_until = tonumber(state[1])
if not ran_until then  -- there is no clock yet, so it last ran when an episode was last written
  local newest = redis.call('ZREVRANGE', live, 0, 0)[1]
  ran_until = newest and tonumber(redis.call('ZSCORE', live, newest)) or now
end

local gap = math.max(0, now - ran_until)
if gap >= shortest_outage then redis.call('HINCRBY', clock, 'outages', 1) end
redis.call('HSET', clock, 'until', math.max(ran_until, now + hold), 'down', (tonumber(state[2]) or 0) + gap)

-- With no episode left, no memory is in use, even if someone has deleted an episode by hand.
if redis.call('ZCARD', live) + redis.call('XLEN', outbox) + redis.call('SCARD', set_aside) == 0 then
  redis.call('DEL', use)
end
