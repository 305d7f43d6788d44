-- Set how many seconds a live episode has been idle, and record whether the server dropped its client.
local episode, live, clock = unpack(KEYS)
local id, seconds, is_cut_off = unpack(ARGV)

if not redis.call('ZSCORE', live, id) then return end
local now, outages = uptime(clock)
redis.call('ZADD', live, now - seconds, id)
redis.call('HSET', episode, 'outages', is_cut_off == '1' and -1 or outages)
