-- Write an episode's new head and its step together, unless someone else has written since it was read.
local episode, live, project, outbox = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local id, old_token, token, head = ARGV[1], ARGV[2], ARGV[3], ARGV[4]
local number, step, done, steps_size = ARGV[5], ARGV[6], ARGV[7], ARGV[8]

if redis.call('HGET', episode, 'token') ~= old_token then return 0 end

-- A full Redis refuses only a script's first write, and never a removal. So nothing is left half done, and an episode
-- can always end, which is how room is made.
if done == '1' then redis.call('ZREM', live, id) end
redis.call('HSET', episode, 'token', token, 'head', head)
if step ~= '' then redis.call('HSET', episode, number, step) end
if done == '1' then
  redis.call('SREM', project, id)
  redis.call('XADD', outbox, '*', 'id', id, 'steps_size', steps_size)
else
  local now = redis.call('TIME')
  redis.call('ZADD', live, now[1] + now[2] / 1e6, id)
end
return 1
