-- The ids of live episodes that have not been written for `seconds` of uptime, the longest idle first.
local live, clock = unpack(KEYS)
local seconds, skip, count = unpack(ARGV)

return redis.call('ZRANGEBYSCORE', live, '-inf', uptime(clock) - seconds, 'LIMIT', skip, count)
