-- Record a 429, which holds back every worker's requests to the endpoint for the time that it asked for.
local pace, pause, memory, concurrency = KEYS[1], tonumber(ARGV[1]), tonumber(ARGV[2]), ARGV[3]
local paused_until = math.max(tonumber(redis.call('HGET', pace, 'paused_until')) or 0, wall_time() * 1000 + pause)
local next_at = math.max(tonumber(redis.call('HGET', pace, 'next')) or 0, paused_until)
redis.call('HSET', pace, 'next', string.format('%f', next_at), 'paused_until', string.format('%f', paused_until),
  'slowed_until', string.format('%f', paused_until + memory), 'concurrency', concurrency)
