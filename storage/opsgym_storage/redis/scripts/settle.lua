-- Free a request's slot. A 429 halves the concurrency, at most once a second, and each success raises it a little.
local slots, pace, own_slots, users = unpack(KEYS)
local request, project, outcome, pause, memory = ARGV[1], ARGV[2], ARGV[3], tonumber(ARGV[4]), tonumber(ARGV[5])
local in_flight = math.max(tonumber(ARGV[6]), redis.call('ZCARD', slots))

local time = redis.call('TIME')
local now = time[1] * 1000 + time[2] / 1000
local state = redis.call('HMGET', pace, 'next', 'window', 'slowed_until', 'halved_at')
local window = (tonumber(state[3]) or 0) > now and tonumber(state[2])
local function set(field, value) redis.call('HSET', pace, field, string.format('%f', value)) end

if outcome == 'throttled' then
  set('next', math.max(tonumber(state[1]) or 0, now + pause))
  set('slowed_until', now + pause + memory)
  if not window or now - tonumber(state[4]) >= 1000 then
    set('window', math.max(1, (window or in_flight) / 2))
    set('halved_at', now)
  end
elseif outcome == 'answered' and window and in_flight + 1 >= window then
  set('window', window + 1 / window)
end
redis.call('ZREM', slots, request)
redis.call('ZREM', own_slots, request)
redis.call('ZADD', users, string.format('%f', now), project)  -- the project keeps its share between requests
