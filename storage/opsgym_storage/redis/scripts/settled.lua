-- How many of a project's admitted episodes are no longer on their way to a shard. A ticket ends with its number of them.
local bound, tickets = unpack(KEYS)

redis.call('ZREMRANGEBYSCORE', tickets, '-inf', wall_time())
local settled = tonumber(redis.call('HGET', bound, 'admitted')) or 0
for _, ticket in ipairs(redis.call('ZRANGEBYSCORE', tickets, '-inf', '+inf')) do
  settled = settled - string.match(ticket, '%d+$')
end
return settled
